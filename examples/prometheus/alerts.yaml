# Scrape with an admin token: any other sees only the sources of its own groups.
groups:
  - name: skillpack
    rules:
      - alert: SkillpackSourceStale
        # A source that is pinned or not polled has an interval of 0, and cannot go stale.
        expr: |
          skillpack_source_sync_age_seconds > 900 + 3 * (skillpack_source_poll_interval_seconds > 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} is not syncing, so agents get old skills. /status has the cause."

      - alert: SkillpackSourceNotServed
        expr: skillpack_source_serving == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has no revision, so its skills are missing. /status has the cause."

      - alert: SkillpackRevisionRefused
        expr: |
          sum without (outcome) (increase(skillpack_syncs_total{outcome="refused"}[15m])) > 0
            and skillpack_source_up == 0
        labels:
          severity: warning
        annotations:
          summary: "A push to {{ $labels.source }} failed a check, and the revision before it is still served."

      - alert: SkillpackSettingsRefused
        expr: skillpack_settings_refused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The last edit of the config file is not in force. /status has the cause."

      - alert: SkillpackDown
        expr: up{job="skillpack"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the scraper's token."
