apiVersion: v2
name: acklake
description: The durability record for NATS JetStream
version: 0.1.0
appVersion: "0.1.0"
