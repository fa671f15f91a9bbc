# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a probe does not restart the breaker's clock
    interval: 1m
    input_series:
      - series: rienda_lane_state{provider="acme", model="large", state="open"}
        values: 1x4 0 1x10
      - series: rienda_lane_state{provider="acme", model="large", state="half_open"}
        values: 0x4 1 0x10
    alert_rule_test:
      - { eval_time: 9m, alertname: RiendaBreakerOpen, exp_alerts: [] }
      - eval_time: 11m
        alertname: RiendaBreakerOpen
        exp_alerts:
          - exp_labels: { provider: acme, model: large, severity: page }
            exp_annotations: { summary: acme/large has been failing for 10 minutes., action: rienda status }

  - name: a queue is stuck only if nothing is answered
    interval: 1m
    input_series:
      - { series: 'rienda_jobs{instance="busy", state="queued"}', values: 9x70 }
      - { series: 'rienda_requests_total{instance="busy", outcome="ok"}', values: 0+1x70 }
      - { series: 'rienda_jobs{instance="stuck", state="queued"}', values: 9x70 }
    alert_rule_test:
      - eval_time: 65m
        alertname: RiendaQueueStuck
        exp_alerts:
          - exp_labels: { instance: stuck, state: queued, severity: ticket }
            exp_annotations:
              summary: Jobs are queued, and no request has been answered for half an hour.
              action: rienda status

  - name: failures are judged by their share
    interval: 1m
    input_series:
      - { series: 'rienda_requests_total{provider="acme", model="bad", outcome="ok"}', values: 0+2x40 }
      - { series: 'rienda_requests_total{provider="acme", model="bad", outcome="server"}', values: 0+1x40 }
      - { series: 'rienda_requests_total{provider="acme", model="busy", outcome="ok"}', values: 0+100x40 }
      - { series: 'rienda_requests_total{provider="acme", model="busy", outcome="server"}', values: 0+5x40 }
    alert_rule_test:
      - eval_time: 35m
        alertname: RiendaManyFailures
        exp_alerts:
          - exp_labels: { provider: acme, model: bad, severity: ticket }
            exp_annotations: { summary: Over a fifth of the requests to acme/bad fail., action: rienda report --since 1h }
