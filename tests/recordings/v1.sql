-- A recording in format version 1, which every later release must open with the same figures. Never edit it.
PRAGMA application_id = 1398033231;
PRAGMA user_version = 1;
CREATE TABLE run(id INTEGER PRIMARY KEY, started_ns INT, duration_ns INT, rate_hz INT, ticks INT, missed_ticks INT,
    stops INT, pause_ns INT, repaired_calls INT, disturbed_calls INT, mode INT, launched INT, slowed INT, host TEXT,
    invocation TEXT, verdict TEXT, sampled_ns INT, finished INT);
CREATE TABLE labels(id INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE states(id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE processes(id INTEGER PRIMARY KEY, pid INT, parent_pid INT, name TEXT, command_line TEXT);
CREATE TABLE threads(id INTEGER PRIMARY KEY, process INT, tid INT, name TEXT, ran INT, minor_faults INT,
    major_faults INT, voluntary_switches INT, involuntary_switches INT);
CREATE TABLE modules(id INTEGER PRIMARY KEY, path TEXT, name TEXT, build_id TEXT, kind INT, advice TEXT, uid INT);
CREATE TABLE files(id INTEGER PRIMARY KEY, path TEXT);
CREATE TABLE functions(id INTEGER PRIMARY KEY, module INT, name TEXT, full_name TEXT, file INT, line INT, named
    INT);
CREATE TABLE locations(id INTEGER PRIMARY KEY, module INT, address INT, code_start INT, code_end INT);
CREATE TABLE places(location INT, level INT, function INT, file INT, line INT, PRIMARY KEY(location, level)) WITHOUT
    ROWID;
CREATE TABLE frames(id INTEGER PRIMARY KEY, caller INT, location INT);
CREATE TABLE stacks(id INTEGER PRIMARY KEY, frame INT, truncated INT);
CREATE TABLE samples(id INTEGER PRIMARY KEY, thread INT, stack INT, state INT, samples INT, wall_ns INT, cpu_ns INT,
    system_ns INT, time_ns INT, span_ns INT);
CREATE TABLE open_samples(id INTEGER PRIMARY KEY, thread INT, stack INT, state INT, samples INT, wall_ns INT, cpu_ns
    INT, system_ns INT, time_ns INT, span_ns INT, ongoing INT);
CREATE TABLE tallies(id INTEGER PRIMARY KEY, thread INT, stack INT, state INT, samples INT, wall_ns INT, cpu_ns INT,
    system_ns INT);
CREATE TABLE code(id INTEGER PRIMARY KEY, module INT, start INT, size INT, bytes BLOB, notes_size INT, notes BLOB);
CREATE TABLE sources(id INTEGER PRIMARY KEY, file INT, built_s INT, md5 BLOB, modified_s INT, size INT, text BLOB);
CREATE VIEW stack_frames AS WITH RECURSIVE walk(stack, depth, frame) AS (SELECT id, 0, frame FROM stacks UNION ALL
    SELECT stack, depth + 1, caller FROM walk JOIN frames ON frames.id = frame) SELECT stack, depth, level,
    functions.name AS function, modules.name AS module, files.path AS file, places.line FROM walk JOIN frames ON
    frames.id = frame JOIN places USING (location) JOIN functions ON functions.id = places.function LEFT JOIN files
    ON files.id = places.file LEFT JOIN modules ON modules.id = functions.module;

INSERT INTO run VALUES (0, 1700000000000000000, 1000000000, 100, 100, 1, 40, 1600000, 2, 0, 0, 0, 0, 'shop-1',
    'stakeout -p 4121 -d 1s -o shop.stakeout', NULL, 1000000000, 1);
INSERT INTO labels VALUES (0, 'before the sale');
INSERT INTO states VALUES (0, 'running'), (1, 'runnable'), (2, 'lock'), (3, 'condition'), (4, 'io'), (5, 'poll'),
    (6, 'sleep'), (7, 'disk'), (8, 'stopped'), (9, 'child'), (10, 'other');
INSERT INTO processes VALUES (0, 4121, 1, 'shop', './shop --port 80');
INSERT INTO threads VALUES (0, 0, 4121, 'shop', 1, 12, 1, 30, 4), (1, 0, 4122, 'janitor', 0, 0, 0, 0, 0);
INSERT INTO modules VALUES (0, '/opt/shop', 'shop', '00112233445566778899aabbccddeeff00112233', 0, NULL, 1000),
    (1, '/opt/libwait.so', 'libwait.so', NULL, 0, 'stripped', 1000);
INSERT INTO files VALUES (0, '/src/shop/main.c'), (1, '/src/shop/shop.c');
INSERT INTO functions VALUES (0, 0, 'main', NULL, 0, 10, 1), (1, 0, 'next', NULL, 1, 1, 1),
    (2, 0, 'serve', 'serve(int)', 1, 2, 1), (3, 0, 'flush', NULL, NULL, 0, 1),
    (4, 1, 'libwait.so+0x800', NULL, NULL, 0, 0), (5, NULL, '[unsampled]', NULL, NULL, 0, 1);
INSERT INTO locations VALUES (0, 0, 0x1010, 0x1000, 0x1040), (1, 0, 0x1101, 0x1100, 0x110b),
    (2, 0, 0x1108, 0x1100, 0x110b), (3, 0, 0x1204, 0x1200, 0x1210), (4, 0, 0x1020, 0x1000, 0x1040),
    (5, 1, 0x810, 0x800, 0x820), (6, NULL, 0, 0, 0);
INSERT INTO places VALUES (0, 0, 0, 0, 14), (1, 0, 1, 1, 1), (1, 1, 2, 1, 4), (2, 0, 2, 1, 5), (3, 0, 3, NULL, 0),
    (4, 0, 0, 0, 13), (5, 0, 4, NULL, 0), (6, 0, 5, NULL, 0);
INSERT INTO frames VALUES (0, NULL, 0), (1, 0, 1), (2, 0, 2), (3, 2, 3), (4, NULL, 4), (5, 4, 5), (6, NULL, 5),
    (7, NULL, 6);
INSERT INTO stacks VALUES (0, 1, 0), (1, 3, 0), (2, 5, 0), (3, 6, 1), (4, 7, 0);
INSERT INTO samples VALUES
    (1, 0, 2, 5, 20, 200000000, 0, 0, 0, 200000000),
    (2, 0, 0, 0, 30, 300000000, 280000000, 0, 200000000, 300000000),
    (3, 0, 1, 7, 10, 100000000, 0, 0, 500000000, 100000000),
    (4, 0, 2, 5, 39, 390000000, 0, 0, 600000000, 390000000),
    (5, 0, 4, 0, 0, 10000000, 10000000, 5000000, 1000000000, 0),
    (6, 1, 3, 3, 100, 1000000000, 0, 0, 0, 1000000000);
INSERT INTO tallies VALUES (0, 0, 2, 5, 59, 590000000, 0, 0), (1, 0, 0, 0, 30, 300000000, 280000000, 0),
    (2, 0, 1, 7, 10, 100000000, 0, 0), (3, 0, 4, 0, 0, 10000000, 10000000, 5000000),
    (4, 1, 3, 3, 100, 1000000000, 0, 0);
-- push rbx; lea ebx, [rdi+1]; call flush; pop rbx; ret
INSERT INTO code VALUES (0, 0, 0x1100, 11, x'538d5f01e8f70000005bc3', 98, CAST(
    'file /src/shop/shop.c' || char(10) || 'line 0 3' || char(10) || 'inlined next' || char(10) || 'line 1 4' || char(10) ||
    'inlined ' || char(10) || 'target 1200 flush' || char(10) || 'line 3 5' || char(10) || 'line 5 7' || char(10) AS BLOB));
INSERT INTO sources VALUES (0, 0, 1690000000, NULL, 0, 0, NULL),
    (1, 1, 1690000000, x'705ab5afe3097c7ab6f235e5f6aa6580', 1680000000, 193,
    x'789c2b2e492cc94c56c8cccbc9cc4b0552250a79a915251a6086a642b542516a4969519e429e82b682a1b5422d1748a238b5a82c15aa84ab9a4b0108f2146c211af334adc1026939a5c5191a500ecc106bae5a2e6a03005ba2254c');
