# The rules and the dashboard rely on these job names, and on a `model` label for each store.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

# The fleet is found by DNS, so that it has no targets while its profile is off.
scrape_configs:
  - job_name: streamlr-trainer
    static_configs:
      - targets: ["trainer:8000"]
        labels: {model: single}
    dns_sd_configs:
      - {names: [fleet-trainer], type: A, port: 8000}
    relabel_configs: &fleet
      - {source_labels: [__meta_dns_name], regex: .+, target_label: model, replacement: fleet}

  - job_name: streamlr-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 8000}
    relabel_configs: *fleet

  - job_name: streamlr-server
    static_configs:
      - targets: ["server:8000"]
        labels: {model: single}
