-- The tables from which drivers and tools learn about a node and its schema.
-- Those of tables and views also have a column for each table option.
CREATE TABLE system.amplification (
    keyspace_name text, table_name text, strategy text, runs int, debt_bytes bigint,
    write_amplification double, read_amplification double, space_amplification double,
    user_bytes bigint, log_bytes bigint, flush_bytes bigint, compaction_bytes bigint,
    load_bytes bigint, reads bigint, runs_consulted bigint, filter_probes bigint,
    false_positives bigint, blocks bigint, bytes_touched bigint, bytes_returned bigint,
    dead_rows_skipped bigint, disk_bytes bigint, live_bytes bigint, shadowed_bytes bigint,
    expired_bytes bigint, PRIMARY KEY (keyspace_name, table_name));
CREATE TABLE system.local (
    key text PRIMARY KEY, bootstrapped text, broadcast_address inet, broadcast_port int,
    cluster_name text, cql_version text, data_center text, gossip_generation int, host_id uuid,
    listen_address inet, listen_port int, native_protocol_version text, partitioner text,
    rack text, release_version text, rpc_address inet, rpc_port int, schema_version uuid,
    tokens set<text>, truncated_at map<uuid, blob>);
CREATE TABLE system.peers (
    peer inet PRIMARY KEY, data_center text, host_id uuid, preferred_ip inet, rack text,
    release_version text, rpc_address inet, schema_version uuid, tokens set<text>);
CREATE TABLE system.peers_v2 (
    peer inet, peer_port int, data_center text, host_id uuid, native_address inet,
    native_port int, preferred_ip inet, preferred_port int, rack text, release_version text,
    schema_version uuid, tokens set<text>, PRIMARY KEY (peer, peer_port));
CREATE TABLE system.size_estimates (
    keyspace_name text, table_name text, range_start text, range_end text,
    mean_partition_size bigint, partitions_count bigint,
    PRIMARY KEY (keyspace_name, table_name, range_start, range_end));
CREATE TABLE system_schema.aggregates (
    keyspace_name text, aggregate_name text, argument_types frozen<list<text>>, final_func text,
    initcond text, return_type text, state_func text, state_type text,
    PRIMARY KEY (keyspace_name, aggregate_name, argument_types));
CREATE TABLE system_schema.column_masks (
    keyspace_name text, table_name text, column_name text,
    function_argument_nulls frozen<list<boolean>>, function_argument_types frozen<list<text>>,
    function_argument_values frozen<list<text>>, function_keyspace text, function_name text,
    PRIMARY KEY (keyspace_name, table_name, column_name));
CREATE TABLE system_schema.columns (
    keyspace_name text, table_name text, column_name text, clustering_order text,
    column_name_bytes blob, kind text, position int, type text,
    PRIMARY KEY (keyspace_name, table_name, column_name));
CREATE TABLE system_schema.dropped_columns (
    keyspace_name text, table_name text, column_name text, dropped_time timestamp, kind text,
    type text, PRIMARY KEY (keyspace_name, table_name, column_name));
CREATE TABLE system_schema.functions (
    keyspace_name text, function_name text, argument_types frozen<list<text>>,
    argument_names frozen<list<text>>, body text, called_on_null_input boolean, language text,
    return_type text, PRIMARY KEY (keyspace_name, function_name, argument_types));
CREATE TABLE system_schema.indexes (
    keyspace_name text, table_name text, index_name text, kind text,
    options frozen<map<text, text>>, PRIMARY KEY (keyspace_name, table_name, index_name));
CREATE TABLE system_schema.keyspaces (
    keyspace_name text PRIMARY KEY, durable_writes boolean, replication frozen<map<text, text>>);
CREATE TABLE system_schema.tables (
    keyspace_name text, table_name text, dclocal_read_repair_chance double,
    extensions frozen<map<text, blob>>, flags frozen<set<text>>, id uuid,
    read_repair_chance double, PRIMARY KEY (keyspace_name, table_name));
CREATE TABLE system_schema.triggers (
    keyspace_name text, table_name text, trigger_name text, options frozen<map<text, text>>,
    PRIMARY KEY (keyspace_name, table_name, trigger_name));
CREATE TABLE system_schema.types (
    keyspace_name text, type_name text, field_names frozen<list<text>>,
    field_types frozen<list<text>>, PRIMARY KEY (keyspace_name, type_name));
CREATE TABLE system_schema.views (
    keyspace_name text, view_name text, base_table_id uuid, base_table_name text,
    dclocal_read_repair_chance double, extensions frozen<map<text, blob>>, id uuid,
    include_all_columns boolean, read_repair_chance double, where_clause text,
    PRIMARY KEY (keyspace_name, view_name));
CREATE TABLE system_traces.events (
    session_id uuid, event_id timeuuid, activity text, source inet, source_elapsed int,
    source_port int, thread text, PRIMARY KEY (session_id, event_id));
CREATE TABLE system_traces.sessions (
    session_id uuid PRIMARY KEY, client inet, command text, coordinator inet, coordinator_port int,
    duration int, parameters map<text, text>, request text, started_at timestamp);
CREATE TABLE system_virtual_schema.columns (
    keyspace_name text, table_name text, column_name text, clustering_order text,
    column_name_bytes blob, kind text, position int, type text,
    PRIMARY KEY (keyspace_name, table_name, column_name));
CREATE TABLE system_virtual_schema.keyspaces (keyspace_name text PRIMARY KEY);
CREATE TABLE system_virtual_schema.tables (
    keyspace_name text, table_name text, comment text, PRIMARY KEY (keyspace_name, table_name));
