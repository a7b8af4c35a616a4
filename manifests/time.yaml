name: time
description: Clocks and time zones.
version: 1.0.0
author: Toolbay
tags: [time]
category: utilities
runtime: rust
tools:
  - name: current_time
    export: current-time
    description: Get the current date and time in a time zone.
    input_schema:
      type: object
      properties:
        timezone:
          description: An IANA name such as `Europe/London`, or an offset such as `+05:30`. UTC if left out.
          type: [string, "null"]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [now, today, clock, date, weekday]
    examples:
      - arguments: { timezone: Asia/Tokyo }

  - name: convert_time
    export: convert-time
    description: Convert a time from one time zone to another.
    input_schema:
      type: object
      properties:
        time:
          description: A time of today such as `14:30` (24-hour), or a date and time such as `2030-06-01T14:30`.
          type: string
        from:
          description: The zone that `time` is in, as an IANA name such as `Europe/London` or an offset such as `+05:30`.
          type: string
        to:
          description: The zone to convert to.
          type: string
      required: [time, from, to]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [timezone, offset, daylight saving, meeting]
    examples:
      - arguments: { time: "2024-06-03T14:30", from: Europe/London, to: Asia/Kolkata }
        output:
          source: { timezone: Europe/London, datetime: "2024-06-03T14:30:00+01:00", day_of_week: Monday, is_dst: true }
          target: { timezone: Asia/Kolkata, datetime: "2024-06-03T19:00:00+05:30", day_of_week: Monday, is_dst: false }
          difference_hours: 4.5
