apiVersion: v2
name: quire
description: A Kafka-compatible broker that keeps its records in replicated ledgers
type: application
version: 1.0.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, streaming]
