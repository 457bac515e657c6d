# `acklake serve`, with Java and the jars. From the checkout: docker build -f infra/serve.Dockerfile -t acklake .
FROM python:3.12-slim-bookworm AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY jobs jobs
COPY schemas schemas
COPY expectations expectations
RUN UV_PROJECT_ENVIRONMENT=/opt/acklake uv sync --frozen --no-dev --no-editable --no-cache --no-python-downloads
# With --build-arg S3=False the image is 690 MB smaller, and its lake must be on a volume.
ARG S3=True
RUN ACKLAKE_CACHE=/opt/acklake /opt/acklake/bin/python -c \
    "from acklake.lake.spark.jars import *; lake_jars(Settings(), s3=${S3})"

FROM base
COPY --from=build /opt/acklake /opt/acklake
# Hadoop needs its user to have a name.
RUN useradd --uid 10001 --no-create-home acklake && install -d -o acklake /var/lib/acklake
USER 10001
WORKDIR /var/lib/acklake
ENV PATH=/opt/acklake/bin:$PATH ACKLAKE_SPARK_JARS=/opt/acklake/jars ACKLAKE_CACHE=/var/lib/acklake/cache
EXPOSE 9422
ENTRYPOINT ["acklake"]
CMD ["serve", "--host", "0.0.0.0"]
