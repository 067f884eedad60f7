# Gives the broker on the cluster's node the name that the examples use.
apiVersion: v1
kind: Service
metadata:
  name: kafka
spec:
  ports: [{port: 9092}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kafka
  labels: {kubernetes.io/service-name: kafka}
addressType: IPv4
ports: [{name: "", port: 9092}]
endpoints: [{addresses: [10.244.0.1]}]
