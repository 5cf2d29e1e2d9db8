# The service, with its judge on vLLM and its store on PostgreSQL. See docs/service.md.
services:
  shelfjudge:
    build: .
    ports: ["127.0.0.1:8080:8080"]
    environment:
      SHELFJUDGE_API_KEY: ${SHELFJUDGE_API_KEY:?}
      SHELFJUDGE_STORE: postgresql://postgres@postgres/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      SHELFJUDGE_JUDGE: /judge
      SHELFJUDGE_SERVER: http://vllm:8000
    volumes: ["${JUDGE:?a trained LLM judge's folder}:/judge:ro", "home:/home/shelfjudge"]
    depends_on:
      postgres: { condition: service_healthy }
    stop_grace_period: 2m

  vllm:
    image: vllm/vllm-openai:v0.33.0
    command: >-
      ${BASE_MODEL:?} --enable-lora --lora-modules judge=/judge --max-model-len 1024
      --hf-overrides '{"head_dtype": "float32"}'
    environment:
      HF_TOKEN: ${HF_TOKEN:-}
      VLLM_HOST_IP: 127.0.0.1
      VLLM_NO_USAGE_STATS: "1"
    volumes: ["${JUDGE}:/judge:ro", "models:/root/.cache/huggingface"]
    gpus: all

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["store:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1
      interval: 2s
      retries: 30

volumes: { home: {}, models: {}, store: {} }
