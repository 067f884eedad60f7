//! Makes sure that a job's topics exist, and that its own keep their records.

use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{ConfigResource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use weir_engine::{Error, Job, MAX_RECORD_BYTES, OwnTopic, Result, TopicFacts};

use crate::client::{self, BATCH_BYTES, OrFail, PATIENCE};
use crate::store::{KafkaStore, admin_options};

/// The settings on which a state topic's records depend. The others are a matter of size.
const VITAL: [&str; 3] = ["cleanup.policy", "retention.ms", "retention.bytes"];

pub struct Topics<'a> {
    job: &'a Job,
    store: &'a KafkaStore,
}

impl<'a> Topics<'a> {
    pub fn new(job: &'a Job, store: &'a KafkaStore) -> Self {
        Self { job, store }
    }

    /// Sources, sinks and a named topic for dead letters are the user's to create.
    pub fn check_named(&self) -> Result<()> {
        let spec = &self.job.plan.spec;
        let sources = self
            .job
            .plan
            .sources
            .iter()
            .map(|source| (&source.spec.kafka.topic, format!("source {}", source.spec.name)));
        let sinks = spec.sinks.iter().map(|sink| (&sink.kafka.topic, format!("sink {}", sink.name)));
        for (topic, user) in
            sources.chain(sinks).chain(spec.dead_letters.topic.iter().map(|topic| (topic, "deadLetters".into())))
        {
            if self.store.topic(topic)?.is_none() {
                return Err(Error::TopicMissing(format!(
                    "topic `{topic}` of {user} does not exist; create it, or correct its name"
                )));
            }
        }
        Ok(())
    }

    /// Creates one of the job's own topics if need be, and checks it.
    pub fn provide(&self, topic: &OwnTopic) -> Result<TopicFacts> {
        let facts = self.store.topic(&topic.name)?.map_or_else(|| self.create(topic), Ok)?;
        if topic.holds_state {
            self.check(topic, &facts)?;
        }
        Ok(facts)
    }

    fn create(&self, topic: &OwnTopic) -> Result<TopicFacts> {
        let (job, wishes, doing) =
            (self.job, &self.job.plan.spec.kafka.internal_topics, format!("create topic `{}`", topic.name));
        if !wishes.create {
            return Err(Error::TopicMissing(format!(
                "topic {topic} does not exist and kafka.internalTopics.create is false; create all that `weir check` lists"
            )));
        }
        let replicas = match wishes.replication_factor {
            Some(replicas) => replicas.into(),
            None => self
                .store
                .admin
                .inner()
                .fetch_metadata(Some(&topic.name), PATIENCE)
                .or_fail(job, &doing)?
                .brokers()
                .len()
                .min(3) as i32,
        };
        let new = NewTopic::new(&topic.name, topic.partitions as i32, TopicReplication::Fixed(replicas));
        let new = topic.settings.iter().fold(new, |new, (setting, value)| new.set(setting, value));
        match block_on(self.store.admin.create_topics([&new], &admin_options())).or_fail(job, &doing)?.pop() {
            Some(Err((_, Code::InvalidReplicationFactor))) => {
                return Err(Error::TopicMissing(format!(
                    "could not {doing}: there are fewer than {replicas} brokers; lower kafka.internalTopics.replicationFactor"
                )));
            }
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                return Err(client::failure(job, doing, &KafkaError::AdminOp(code)));
            }
            _ => tracing::info!(topic = topic.name, "created"),
        }
        // Brokers learn of the topic a moment after the controller.
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match self.store.topic(&topic.name)? {
                Some(facts) => return Ok(facts),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(Error::Unavailable(format!("topic `{}` was created but does not appear", topic.name)))
    }

    fn settings(&self, topic: &str) -> Result<ConfigResource, KafkaError> {
        let mut described =
            block_on(self.store.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &admin_options()))?;
        described.pop().unwrap_or(Err(Code::BadMessage)).map_err(KafkaError::AdminOp)
    }

    /// The bytes of records that a topic takes in one batch, or a broker's default if it does not say.
    pub fn batch_limit(&self, topic: &str) -> usize {
        let limit = self
            .settings(topic)
            .ok()
            .and_then(|settings| settings.get("max.message.bytes")?.value.as_ref()?.parse().ok());
        // The rest is for framing, and for what compression adds to data that it cannot shorten.
        limit.map_or(BATCH_BYTES, |limit: usize| (limit.min(MAX_RECORD_BYTES) / 100 * 95).max(1))
    }

    fn check(&self, topic: &OwnTopic, facts: &TopicFacts) -> Result<()> {
        let unfit = |found: String| {
            Error::TopicMissing(format!("the job needs topic {topic}, but that has {found}; set it up so"))
        };
        if facts.partitions != topic.partitions {
            return Err(unfit(format!("partitions={}", facts.partitions)));
        }
        let (doing, settings) = (format!("read the settings of topic `{}`", topic.name), self.settings(&topic.name));
        let settings = settings.or_fail(self.job, &doing)?;
        for (setting, wanted) in topic.settings.iter().filter(|(setting, _)| VITAL.contains(setting)) {
            // The client hides a refusal, or a broker that has not heard of the topic yet, behind an empty list.
            let found = settings.get(setting).and_then(|entry| entry.value.as_ref());
            match found
                .ok_or_else(|| Error::Unavailable(format!("could not {doing}; that needs the right DescribeConfigs")))?
            {
                found if found == wanted => {}
                found => return Err(unfit(format!("{setting}={found}"))),
            }
        }
        Ok(())
    }
}
