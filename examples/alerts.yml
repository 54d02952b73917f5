# Prometheus alert rules for intentgate. The thresholds are starting points: set them from your own traffic.
# Every worker reports the holds of its whole pipeline, so those take max. Everything else adds up across workers.
groups:
  - name: intentgate
    rules:
      - alert: IntentgateStageDown
        expr: |
          count by (pipeline, role) (max_over_time(intentgate_state[1d]))
            unless count by (pipeline, role) (intentgate_state{state="running"})
        for: 5m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.pipeline }} has no running {{ $labels.role }}.'
          description: Read the workers' logs and /readyz. Records wait in Kafka until their retention ends.

      - alert: IntentgateHeldUp
        expr: max by (pipeline, role, part) (intentgate_trouble{part!~"pause|quota"})
        for: 5m
        labels: { severity: page }
        annotations:
          summary: 'The {{ $labels.role }} of {{ $labels.pipeline }} is held up by {{ $labels.part }}.'
          description: '`intentgate status` gives the cause and the mend.'

      - alert: IntentgateLeftPaused
        expr: max by (pipeline, role) (intentgate_trouble{part="pause"})
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: 'The {{ $labels.role }} of {{ $labels.pipeline }} has been paused for an hour.'
          description: '`intentgate status` says who paused it and why. Intents expire while executors are paused.'

      - alert: IntentgateFallingBehind
        expr: |
          sum by (pipeline, group) (intentgate_lag_records) > 1000
            and sum by (pipeline, group) (intentgate_lag_records)
              >= sum by (pipeline, group) (intentgate_lag_records offset 10m)
        for: 15m
        labels: { severity: page }
        annotations:
          summary: 'Group {{ $labels.group }} is {{ $value }} records behind, and is not catching up.'
          description: If `intentgate status` shows no trouble or throttling, raise concurrency or add workers.

      - alert: IntentgateManyDeadLetters
        expr: |
          sum by (pipeline, role) (rate(intentgate_outcomes_total{outcome="dead_letter"}[10m]))
            / sum by (pipeline, role) (rate(intentgate_outcomes_total{outcome!="ignored"}[10m])) > 0.05
        for: 10m
        labels: { severity: page }
        annotations:
          summary: 'The {{ $labels.role }} of {{ $labels.pipeline }} dead-letters {{ $value | humanizePercentage }} of its records.'
          description: '`intentgate dlq list` groups them by cause.'

      # A code's series begins with its first event, which increase() alone would miss.
      - alert: IntentgateWriteInDoubt
        expr: |
          sum by (pipeline, tool) (
            increase(intentgate_outcomes_total{code="unknown"}[10m]) > 0
              or (intentgate_outcomes_total{code="unknown"} unless intentgate_outcomes_total{code="unknown"} offset 10m)
          )
        labels: { severity: page }
        annotations:
          summary: 'A call of {{ $labels.tool }} in {{ $labels.pipeline }} may or may not have taken effect.'
          description: Find it with `intentgate dlq list --code unknown`, ask the target, and close it as done or not done.

      - alert: IntentgateHoldWaiting
        expr: max by (pipeline, queue) (intentgate_oldest_hold_age_seconds) > 24 * 3600
        labels: { severity: ticket }
        annotations:
          summary: 'The oldest of the {{ $labels.queue }} of {{ $labels.pipeline }} has waited {{ $value | humanizeDuration }}.'
          description: See `intentgate dlq list` or `intentgate approvals list`. Approvals expire after 72 hours by default.

      - alert: IntentgateThrottled
        expr: |
          sum by (pipeline) (rate(intentgate_model_requests_total{outcome="throttled"}[10m]))
            / sum by (pipeline) (rate(intentgate_model_requests_total[10m])) > 0.1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: 'The model API throttles {{ $value | humanizePercentage }} of the requests of {{ $labels.pipeline }}.'
          description: Look for other users of the same quota, or ask for a higher one.

      - alert: IntentgateModelSlow
        expr: histogram_quantile(0.95, sum by (pipeline, le) (rate(intentgate_model_answer_seconds_bucket[10m]))) > 60
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: 'One answer in 20 for {{ $labels.pipeline }} takes over {{ $value | humanizeDuration }}.'
          description: See whether output tokens have grown since the last deploy.

      - alert: IntentgateSpendingFast
        expr: sum by (pipeline) (increase(intentgate_model_cost_dollars_total[1h])) > 50
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.pipeline }} has spent {{ $value | humanize }} dollars in the last hour.'
          description: '`intentgate pause` stops it now, and dailySpendCap stops it unaided.'

      - alert: IntentgateCostUnknown
        expr: sum by (pipeline, model) (increase(intentgate_model_unpriced_answers_total[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: '{{ $labels.model }} has no known price, so the spend of {{ $labels.pipeline }} is understated.'
          description: Add the model to the pipeline's prices.
