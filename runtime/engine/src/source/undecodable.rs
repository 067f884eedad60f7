//! Notices when a partition's records mostly do not decode, which means a wrong format and not a bad record.

use std::collections::VecDeque;

use weir_format::Decoded;

const SPAN: u64 = 1000;

#[derive(Clone, Default)]
pub struct Undecodable {
    /// How many records there have been that were not blank.
    seen: u64,
    /// The number of each failure among the last [`SPAN`] of those, and its index if it is in the latest batch.
    recent: VecDeque<(u64, Option<u32>)>,
    example: String,
}

impl Undecodable {
    pub fn restore(ages: &[u16], has_read: bool) -> Self {
        let recent = ages.iter().map(|&age| (SPAN.saturating_sub(age.into()), None)).collect();
        Self { seen: if has_read { SPAN } else { 0 }, recent, example: String::new() }
    }

    pub fn ages(&self) -> Vec<u16> {
        self.recent.iter().map(|(number, _)| (self.seen - number) as u16).collect()
    }

    /// The state after a batch with these failures, in order, or at the failure that is one too many.
    pub fn after<'a>(&self, batch: &Decoded, failures: impl Iterator<Item = (u32, &'a str)>) -> Self {
        let mut next = Self { recent: self.recent.iter().map(|&(number, _)| (number, None)).collect(), ..self.clone() };
        for (index, error) in failures {
            let before = batch.origins.partition_point(|&other| other < index)
                + batch.rejected.partition_point(|other| other.0 < index);
            next.move_to(self.seen + before as u64 + 1);
            if next.recent.is_empty() || next.example.is_empty() {
                error.clone_into(&mut next.example);
            }
            next.recent.push_back((next.seen - 1, Some(index)));
            if next.too_many().is_some() {
                return next;
            }
        }
        next.move_to(self.seen + (batch.origins.len() + batch.rejected.len()) as u64);
        next
    }

    fn move_to(&mut self, seen: u64) {
        self.seen = seen;
        while self.recent.pop_front_if(|(number, _)| seen - *number > SPAN).is_some() {}
    }

    /// If there are too many, the index of the first of them in the latest batch.
    pub fn too_many(&self) -> Option<u32> {
        (self.recent.len() as u64 > SPAN / 2).then(|| self.recent.iter().find_map(|(_, index)| *index))?
    }

    pub fn is_all(&self) -> bool {
        self.seen > 0 && self.recent.len() as u64 == self.seen
    }

    pub fn example(&self) -> &str {
        &self.example
    }
}
