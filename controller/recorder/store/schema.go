package store

// migrations[n] takes a database from version n to n+1. Never change one that has been released.
var migrations = []string{`
	CREATE TABLE incidents (
		number    INTEGER PRIMARY KEY AUTOINCREMENT,
		id        TEXT NOT NULL UNIQUE,
		time      INTEGER NOT NULL, -- Unix milliseconds
		patch     TEXT NOT NULL,
		source_ip TEXT NOT NULL,
		outcome   TEXT NOT NULL,
		document  TEXT NOT NULL     -- the Incident, as JSON
	) STRICT;
	CREATE INDEX incidents_by_time ON incidents (time);
	CREATE INDEX incidents_by_source ON incidents (source_ip);
	CREATE INDEX incidents_by_outcome ON incidents (outcome)`, `

	ALTER TABLE incidents ADD COLUMN severity INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE incidents ADD COLUMN test     INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE incidents ADD COLUMN held     INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE incidents ADD COLUMN live     INTEGER NOT NULL DEFAULT 0; -- being moved, or in its decoy
	UPDATE incidents SET live = 1 WHERE outcome = 'pending';
	UPDATE incidents SET severity = 1 WHERE outcome = 'decoy' AND document ->> '$.contacts' IS NOT NULL;
	UPDATE incidents SET test = 1 WHERE document ->> '$.test';
	DROP INDEX incidents_by_source;
	CREATE INDEX incidents_by_source ON incidents (source_ip, time, test);
	CREATE INDEX incidents_by_patch ON incidents (patch);
	CREATE INDEX incidents_by_worth ON incidents (severity, outcome IN ('decoy', 'failed')) WHERE NOT held AND NOT live;
	CREATE INDEX serious_incidents ON incidents (number) WHERE severity > 0;
	CREATE INDEX live_incidents ON incidents (live) WHERE live;

	-- Timelines, and the queue that outputs read.
	CREATE TABLE events (
		number   INTEGER PRIMARY KEY AUTOINCREMENT,
		incident TEXT NOT NULL, -- its id, or empty
		document TEXT NOT NULL  -- the Event, as JSON
	) STRICT;
	CREATE INDEX events_by_incident ON events (incident);
	INSERT INTO events (incident, document)
		SELECT incidents.id, json_object('time', value ->> 'time', 'severity', 'interaction',
			'kind', iif(value ->> 'kind' = 'dns', 'dns', 'sent'), 'text', value ->> 'sent', 'destination', value ->> 'destination')
		FROM incidents, json_each(document, '$.contacts') WHERE severity = 1;

	CREATE TABLE pieces (
		incident TEXT NOT NULL,
		source   TEXT NOT NULL,
		time     INTEGER NOT NULL, -- Unix nanoseconds
		name     TEXT NOT NULL,
		data     BLOB NOT NULL
	) STRICT;
	CREATE INDEX pieces_by_incident ON pieces (incident);

	-- The last event that each output has dealt with.
	CREATE TABLE cursors (output TEXT PRIMARY KEY, event INTEGER NOT NULL) STRICT;

	-- Counts by the hour, so that an overview reads few rows however many incidents there are.
	CREATE TABLE tallies (
		hour INTEGER, patch TEXT, severity INTEGER, test INTEGER, count INTEGER NOT NULL,
		PRIMARY KEY (hour, patch, severity, test)
	) STRICT, WITHOUT ROWID;
	INSERT INTO tallies SELECT time / 3600000, patch, severity, test, count(*) FROM incidents GROUP BY 1, 2, 3, 4;
	CREATE TRIGGER incident_added AFTER INSERT ON incidents BEGIN
		INSERT INTO tallies VALUES (new.time / 3600000, new.patch, new.severity, new.test, 1)
			ON CONFLICT DO UPDATE SET count = count + 1;
	END;
	CREATE TRIGGER incident_escalated AFTER UPDATE OF severity ON incidents WHEN new.severity != old.severity BEGIN
		UPDATE tallies SET count = count - 1
			WHERE (hour, patch, severity, test) = (old.time / 3600000, old.patch, old.severity, old.test);
		INSERT INTO tallies VALUES (new.time / 3600000, new.patch, new.severity, new.test, 1)
			ON CONFLICT DO UPDATE SET count = count + 1;
	END;
	CREATE TRIGGER incident_deleted AFTER DELETE ON incidents BEGIN
		UPDATE tallies SET count = count - 1
			WHERE (hour, patch, severity, test) = (old.time / 3600000, old.patch, old.severity, old.test);
		DELETE FROM events WHERE incident = old.id;
		DELETE FROM pieces WHERE incident = old.id;
	END`, `

	-- The source in 16 bytes, so that a prefix is a range.
	ALTER TABLE incidents ADD COLUMN address BLOB NOT NULL DEFAULT x'';
	DROP INDEX incidents_by_source;
	DROP INDEX incidents_by_patch;
	DROP INDEX incidents_by_outcome;
	DROP INDEX serious_incidents;
	UPDATE incidents SET address = packed(source_ip);
	CREATE INDEX incidents_by_source ON incidents (source_ip, time, test, severity);
	-- All that a filter asks about, in the order of a list, so that no search reads the documents.
	CREATE INDEX facts ON incidents (number, time, address, patch, outcome, severity);
	CREATE INDEX serious_facts ON incidents (number, time, address, patch, outcome, severity) WHERE severity > 0;

	-- A row's id has its incident's number in the upper half.
	CREATE VIRTUAL TABLE words USING fts5 (text, content = '', contentless_delete = 1, tokenize = 'ascii');
	INSERT INTO words (rowid, text)
		SELECT number << 32, searchable(concat_ws(' ', id, document ->> 'site', document ->> 'request', (
			SELECT group_concat(concat_ws(' ', events.document ->> 'text', events.document ->> 'destination', events.document ->> '$.file.sha256',
				iif(events.document ->> 'kind' = 'response', '', events.document ->> 'detail')), ' ')
			FROM events WHERE incident = incidents.id)))
		FROM incidents WHERE outcome != 'pending' ORDER BY number;
	CREATE TRIGGER words_deleted AFTER DELETE ON incidents BEGIN
		DELETE FROM words WHERE rowid BETWEEN old.number << 32 AND (old.number << 32) + 0xffffffff;
	END`,
}
