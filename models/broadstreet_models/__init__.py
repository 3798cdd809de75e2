"""Pure computation: values in, values out. Nothing here talks to Kafka, Faust or Redis."""
