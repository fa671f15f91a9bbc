rule_files:
  - alerts.yml

scrape_configs:
  - job_name: rienda
    scrape_interval: 30s
    authorization:
      credentials_file: /etc/prometheus/rienda-token
    static_configs:
      - targets: ["127.0.0.1:8787"]
