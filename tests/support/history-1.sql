-- What the first migration stored. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE accounts (
	id INTEGER NOT NULL,
	namespace TEXT NOT NULL,
	queue TEXT NOT NULL,
	submitter TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "accounts" VALUES(1,'lab','q','ada');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE attempts (
	id TEXT NOT NULL,
	gang TEXT NOT NULL,
	number INTEGER NOT NULL,
	namespace TEXT NOT NULL,
	name TEXT NOT NULL,
	queue TEXT NOT NULL,
	submitter TEXT NOT NULL,
	outcome TEXT NOT NULL,
	queued BIGINT NOT NULL,
	ended BIGINT NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "attempts" VALUES('c708f11b5242d3f42aa7111b','lab/train',1,'lab','train','q','ada','Failed',1767225600,1767225700,'{"id":"c708f11b5242d3f42aa7111b","gang":"lab/train","number":1,"submission":{"uid":"lab/train","kind":"Job","name":"train","submitter":"ada","created":1767225600},"queue":"q","queued":1767225600,"started":1767225610,"changed":1767225700,"pods":1,"end":{"at":1767225700,"outcome":"Failed","reason":"OOMKilled","exitCode":137},"use":{"held":{"nvidia.com/gpu":0},"offsets":{"nvidia.com/gpu":180}},"peak":{"nvidia.com/gpu":2},"nodes":["n"],"podSets":[{"resources":{"nvidia.com/gpu":2},"most":1,"offset":90}]}');
INSERT INTO "attempts" VALUES('cb35fed48805cd54b1123449','lab/train',2,'lab','train','q','ada','Running',1767225800,4611686018427387904,'{"id":"cb35fed48805cd54b1123449","gang":"lab/train","number":2,"submission":{"uid":"lab/train","kind":"Job","name":"train","submitter":"ada","created":1767225600},"version":"1","queue":"q","queued":1767225800,"started":1767225800,"changed":1767225800,"running":1,"pods":1,"use":{"held":{"nvidia.com/gpu":2},"offsets":{"nvidia.com/gpu":-3534451600}},"peak":{"nvidia.com/gpu":2},"nodes":["n"],"podSets":[{"resources":{"nvidia.com/gpu":2},"running":1,"most":1,"offset":-1767225800}]}');
CREATE TABLE gaps (
	since BIGINT NOT NULL,
	until BIGINT NOT NULL,
	PRIMARY KEY (since)
);
INSERT INTO "gaps" VALUES(1767225900,1767226000);
CREATE TABLE pods (
	uid TEXT NOT NULL,
	attempt TEXT NOT NULL,
	node TEXT NOT NULL,
	ended BIGINT NOT NULL,
	holding TEXT,
	PRIMARY KEY (uid)
);
INSERT INTO "pods" VALUES('a','c708f11b5242d3f42aa7111b','n',1767225700,NULL);
INSERT INTO "pods" VALUES('b','cb35fed48805cd54b1123449','n',4611686018427387904,'{"since":1767225800,"resources":{"nvidia.com/gpu":2},"podSet":0}');
CREATE TABLE recorder (
	id INTEGER NOT NULL,
	began BIGINT,
	seen_until BIGINT,
	kept_since BIGINT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "recorder" VALUES(1,1767226100,1767226100,0);
CREATE TABLE totals (
	account INTEGER NOT NULL,
	at BIGINT NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (account, at)
)
 WITHOUT ROWID

;
INSERT INTO "totals" VALUES(1,1767225610,'{"held":{"nvidia.com/gpu":2},"offsets":{"nvidia.com/gpu":-3534451220},"starts":1,"waitSeconds":10}');
INSERT INTO "totals" VALUES(1,1767225700,'{"held":{"nvidia.com/gpu":0},"offsets":{"nvidia.com/gpu":180},"starts":1,"waitSeconds":10}');
INSERT INTO "totals" VALUES(1,1767225800,'{"held":{"nvidia.com/gpu":2},"offsets":{"nvidia.com/gpu":-3534451420},"starts":2,"waitSeconds":10}');
CREATE UNIQUE INDEX attempts_by_gang ON attempts (gang, number);
CREATE INDEX attempts_by_end ON attempts (ended, id);
CREATE INDEX attempts_by_namespace ON attempts (namespace, ended, id);
CREATE INDEX attempts_by_name ON attempts (namespace, name);
CREATE INDEX pods_by_attempt ON pods (attempt);
CREATE INDEX pods_by_end ON pods (ended);
CREATE UNIQUE INDEX accounts_by_name ON accounts (namespace, queue, submitter);
COMMIT;
