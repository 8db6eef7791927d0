CREATE VIEW track AS SELECT id, name, type, parent_id, unit, description FROM _track;
CREATE VIEW thread_track AS
  SELECT id, name, type, parent_id, utid FROM _track WHERE NOT is_counter AND utid NOT NULL;
CREATE VIEW process_track AS
  SELECT id, name, type, parent_id, upid FROM _track WHERE NOT is_counter AND upid NOT NULL;

CREATE VIEW counter_track AS
  SELECT id, name, type, parent_id, unit, description FROM _track WHERE is_counter;
CREATE VIEW thread_counter_track AS
  SELECT id, name, type, parent_id, unit, description, utid FROM _track
  WHERE is_counter AND utid NOT NULL;
CREATE VIEW process_counter_track AS
  SELECT id, name, type, parent_id, unit, description, upid FROM _track
  WHERE is_counter AND upid NOT NULL;
CREATE VIEW cpu_counter_track AS
  SELECT id, name, type, parent_id, unit, description, cpu FROM _track WHERE cpu NOT NULL;
CREATE VIEW irq_counter_track AS
  SELECT id, name, type, parent_id, unit, description, irq FROM _track WHERE irq NOT NULL;
CREATE VIEW softirq_counter_track AS
  SELECT id, name, type, parent_id, unit, description, softirq FROM _track WHERE softirq NOT NULL;
CREATE VIEW cgroup_counter_track AS
  SELECT id, name, type, parent_id, unit, description, cgroup FROM _track
  WHERE type = 'cgroup_counter';

CREATE VIEW args AS
  SELECT *, CASE value_type
    WHEN 'uint' THEN printf('%u', int_value)
    WHEN 'pointer' THEN printf('0x%x', int_value)
    WHEN 'bool' THEN iif(int_value, 'true', 'false')
    ELSE CAST(coalesce(int_value, real_value, string_value) AS TEXT)
  END AS display_value FROM _args;

CREATE VIEW sched_slice AS SELECT id, ts, dur, cpu, utid, end_state, priority, ucpu FROM sched;
CREATE VIEW slices AS SELECT * FROM slice;
CREATE VIEW instant AS SELECT ts, track_id, name, arg_set_id FROM slice WHERE dur = 0;
CREATE VIEW counters AS
  SELECT counter.*, name, unit FROM counter JOIN _track ON track_id = _track.id;

CREATE VIEW sched_with_thread_process AS
  SELECT sched.id, ts, dur, utid, thread.name AS thread_name, upid, process.name AS process_name,
    cpu, end_state, priority
  FROM sched JOIN thread USING (utid) JOIN process USING (upid);
CREATE VIEW thread_or_process_slice AS
  SELECT slice.id, ts, dur, category, slice.name, track_id, _track.name AS track_name,
    thread.name AS thread_name, thread.utid, tid, is_main_thread, process.name AS process_name,
    process.upid, pid, depth, slice.parent_id, arg_set_id
  FROM slice
  JOIN _track ON _track.id = track_id
  LEFT JOIN thread ON thread.utid = _track.utid
  LEFT JOIN process ON process.upid = coalesce(thread.upid, _track.upid);
CREATE VIEW thread_slice AS SELECT * FROM thread_or_process_slice WHERE utid NOT NULL;
CREATE VIEW process_slice AS
  SELECT id, ts, dur, category, name, track_id, track_name, process_name, upid, pid, depth,
    parent_id, arg_set_id
  FROM thread_or_process_slice WHERE utid IS NULL;
