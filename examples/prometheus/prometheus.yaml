rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: skillpack
    authorization:
      credentials_file: skillpack-token # Holds a token that has `admin: true`.
    static_configs:
      - targets: ["skillpack:8080"] # Each replica, not the proxy: they count for themselves.
