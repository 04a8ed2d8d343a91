FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
COPY . /src
# Compiled now, because the user below cannot write bytecode.
RUN uv venv --python python3 /opt/skillpack \
    && uv pip install --compile-bytecode --link-mode copy --python /opt/skillpack /src

FROM python:3.13-slim
# ssh fetches SSH sources, and ssh-keygen checks allowed_signers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --create-home --home-dir /home/skillpack skillpack
RUN install -d -o 10001 -g 10001 -m 0700 /var/cache/skillpack
COPY --from=build /opt/skillpack /opt/skillpack
ENV PATH=/opt/skillpack/bin:$PATH \
    SKILLPACK_ADDR=:8080 \
    SKILLPACK_CACHE_DIR=/var/cache/skillpack
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client, os, sys; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['SKILLPACK_ADDR'].rpartition(':')[2])); server.request('GET', '/readyz'); sys.exit(server.getresponse().status != 200)"]
ENTRYPOINT ["skillpack"]
