# From the repository's root:
#   docker build -f examples/deploy/Dockerfile -t garblegate .
#   docker run -p 127.0.0.1:8484:8484 -v garblegate:/home/garblegate garblegate --upstream http://host.docker.internal:8080
FROM python:3.13-slim
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY garblegate /src/garblegate
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[replicas]" && useradd --create-home garblegate
USER garblegate
EXPOSE 8484
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8484/garblegate/ready')"]
ENTRYPOINT ["garblegate", "serve", "--host", "0.0.0.0"]
