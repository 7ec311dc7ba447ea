"""Measures the gateway, PostgreSQL, RabbitMQ and MinIO under the load of a training run, with stand-in workers."""
