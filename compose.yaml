services:
  rienda:
    build: .
    restart: unless-stopped
    # At least 15 s more than `shutdown_grace`. Docker's own 10 s would cut off tools in flight.
    stop_grace_period: 90s
    volumes:
      - ./config.toml:/rienda/config.toml:ro
      - state:/rienda/state
    # Taken from the shell or from .env. One that is unset disables only its provider.
    environment:
      - OPENAI_API_KEY
      - ANTHROPIC_API_KEY
      - GEMINI_API_KEY
      - RIENDA_TOKEN
      - ALERT_URL
    # With listen = "0.0.0.0:8787" under [daemon]:
    # ports:
    #   - 127.0.0.1:8787:8787
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # Docker keeps logs without limit unless it is told otherwise.
    logging:
      driver: local

volumes:
  state:
