# Example alert rules. docs/runbook.md says what to do about each.
groups:
  - name: rienda
    rules:
      - alert: RiendaDown
        expr: up{job="rienda"} == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Rienda does not answer, or cannot read its database.
          action: systemctl status rienda

      - alert: RiendaLaneHalted
        expr: rienda_lane_state{state="halted"} > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.model }} is halted: no credit, a bad key or an unknown model."
          action: rienda status

      # Each probe moves the lane between these two states, which must not restart the clock.
      - alert: RiendaBreakerOpen
        expr: sum without (state) (rienda_lane_state{state=~"open|half_open"}) > 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.model }} has been failing for 10 minutes."
          action: rienda status

      - alert: RiendaOutOfDailyQuota
        expr: rienda_lane_state{state="sleeping"} > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.model }} is out of quota for the day."
          action: rienda status

      - alert: RiendaManyFailures
        expr: >-
          sum by (instance, provider, model) (rate(rienda_requests_total{outcome!="ok"}[15m]))
          / sum by (instance, provider, model) (rate(rienda_requests_total[15m])) > 0.2
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "Over a fifth of the requests to {{ $labels.provider }}/{{ $labels.model }} fail."
          action: rienda report --since 1h

      - alert: RiendaJobsHeld
        expr: rienda_jobs{state="held"} > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Jobs wait for a person.
          action: rienda jobs --state held

      - alert: RiendaJobsDead
        expr: rienda_jobs{state="dead"} > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Dead jobs wait to be retried or discarded.
          action: rienda dead list

      - alert: RiendaQueueStuck
        expr: >-
          min_over_time(rienda_jobs{state="queued"}[30m]) > 0
          unless on (instance) rate(rienda_requests_total{outcome="ok"}[30m]) > 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: Jobs are queued, and no request has been answered for half an hour.
          action: rienda status
