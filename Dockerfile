FROM python:3.11-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home shelfjudge
USER shelfjudge
WORKDIR /home/shelfjudge
EXPOSE 8080
# On this address it starts only with SHELFJUDGE_API_KEY set.
CMD ["shelfjudge", "serve", "--host", "0.0.0.0"]
