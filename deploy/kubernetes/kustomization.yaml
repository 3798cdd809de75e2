# Workers and the friends job, against your own Kafka and Redis. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - friends.yaml
images:
  - name: broadstreet  # add newName, for the place that you pushed it to
    newTag: 0.2.0
# Secrets go in the Secret `broadstreet`, and certificates in `broadstreet-tls`.
configMapGenerator:
  - name: broadstreet-settings
    literals:
      - BROADSTREET_KAFKA=kafka:9093
      - BROADSTREET_KAFKA_CA_FILE=/etc/broadstreet/ca.pem
      - BROADSTREET_KAFKA_SASL=SCRAM-SHA-512
      - BROADSTREET_KAFKA_USERNAME=broadstreet
      - BROADSTREET_REDIS=rediss://broadstreet@redis:6379
      - BROADSTREET_REDIS_CA_FILE=/etc/broadstreet/ca.pem
      - BROADSTREET_HTTP=0.0.0.0:6066
