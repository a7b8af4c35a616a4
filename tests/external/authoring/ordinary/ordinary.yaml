name: ordinary
runtime: python
tools:
  - name: get_text
  - name: post_json
  - name: log_in
  - name: upload
  - name: get_with_retries
  - name: read_error_page
  - name: get_unguarded
  - name: gather_texts
  - name: give_up
  - name: sleep_in_turn
  - name: wait_for_nothing
  - name: postpone
  - name: in_zone
  - name: parse_date
  - name: encode
  - name: read_mail
  - name: import_by_name
  - name: has_ssl
  - name: remember
  - name: recall
  - name: remember_while_read_only
  - name: count_visits
  - name: list_many_keys
  - name: update_with_rival
  - name: halve

# The test adds `capabilities` here, once it knows the ports of its servers.
