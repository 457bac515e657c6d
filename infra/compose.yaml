# A trial deployment on one host: docker compose -f infra/compose.yaml up --build
# Nothing in it asks for a real password, so its ports are published on loopback only.
name: acklake

x-nats: &nats
  image: nats:2.15.3
  configs: [{ source: nats, target: /etc/nats.conf }]

x-s3-login: &s3-login
  AWS_ACCESS_KEY_ID: local
  AWS_SECRET_ACCESS_KEY: local-secret
  AWS_DEFAULT_REGION: us-east-1

services:
  n1:
    <<: *nats
    command: [--config, /etc/nats.conf, --name, n1]
    ports: ["127.0.0.1:4222:4222"]
    volumes: [n1:/data]
  n2:
    <<: *nats
    command: [--config, /etc/nats.conf, --name, n2]
    volumes: [n2:/data]
  n3:
    <<: *nats
    command: [--config, /etc/nats.conf, --name, n3]
    volumes: [n3:/data]

  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -s3, -master.telemetry=false]
    environment: *s3-login
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]

  bucket:
    build: { context: .., dockerfile: infra/Dockerfile }
    entrypoint: [python, -c]
    command:
      - |
        import boto3
        s3 = boto3.client("s3", endpoint_url="http://s3:8333")
        s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="acklake")
    environment: *s3-login
    depends_on: [s3]
    restart: on-failure # until S3 answers

  mail:
    image: axllent/mailpit:v1.30.1
    command: [--disable-version-check]
    ports: ["127.0.0.1:8025:8025"]

  airflow:
    build: { context: .., dockerfile: infra/Dockerfile }
    command: [standalone]
    environment:
      <<: *s3-login
      AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
      AIRFLOW__CORE__LOAD_EXAMPLES: "false"
      AIRFLOW__CORE__PARALLELISM: "6" # the watcher and the wait for its captures each keep one
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS: "true"
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: sqlite:////opt/airflow/state/airflow.db
    configs: [{ source: acklake, target: /etc/acklake.toml }]
    depends_on: [bucket, mail, n1, n2, n3]
    ports: ["127.0.0.1:8080:8080"]
    volumes: [airflow:/opt/airflow/state]

configs:
  nats:
    content: |
      http: 8222
      jetstream { store_dir: /data }
      cluster { name: local, port: 6222, routes: [nats://n1:6222, nats://n2:6222, nats://n3:6222] }
  acklake:
    content: |
      lake = "s3://acklake/lake"
      s3.endpoint = "http://s3:8333"
      clusters.local.urls = ["http://n1:8222", "http://n2:8222", "http://n3:8222"]
      mail = { host = "mail", port = 1025, security = "none", to = ["sre@example.com"] }

volumes:
  n1:
  n2:
  n3:
  s3:
  airflow:
