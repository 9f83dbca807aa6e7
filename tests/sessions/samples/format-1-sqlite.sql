BEGIN TRANSACTION;
CREATE TABLE "agent_messages" (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL,
    message_data TEXT NOT NULL,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    FOREIGN KEY (session_id) REFERENCES "agent_sessions" (session_id) ON DELETE CASCADE);
INSERT INTO "agent_messages" VALUES(1,'plain','{"content":"我要退款 🙂","role":"user"}','2026-12-25 11:46:59');
INSERT INTO "agent_messages" VALUES(2,'plain','{"type":"function_call","call_id":"c1","name":"refund","arguments":"{}"}','2026-12-25 11:46:59');
INSERT INTO "agent_messages" VALUES(3,'plain','{"call_id":"c1","output":"done","type":"function_call_output"}','2026-12-25 11:46:59');
INSERT INTO "agent_messages" VALUES(4,'plain','{"content":"Refunded.","role":"assistant"}','2026-12-25 11:46:59');
CREATE TABLE "agent_messages_leases" (
    session_id TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE "agent_messages_notes" (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    topic TEXT NOT NULL,
    place INTEGER NOT NULL,
    note TEXT NOT NULL);
INSERT INTO "agent_messages_notes" VALUES(1,'plain','log',0,'{"v":1,"at":1798199219.763,"added":0,"about":{"agent":"Triage","blocked":[{"content":"rude","role":"user"}]}}');
INSERT INTO "agent_messages_notes" VALUES(2,'plain','37be39cf7ce3cdaae9fa764c279277a9',0,'');
INSERT INTO "agent_messages_notes" VALUES(3,'plain','log',4,'{"v":1,"at":1798199219.765,"added":4,"about":{"agent":"Refunds"}}');
INSERT INTO "agent_messages_notes" VALUES(4,'plain','hidden',4,'{"v":1,"value":{"tools":["log"]}}');
INSERT INTO "agent_messages_notes" VALUES(5,'plain','agent',4,'{"v":1,"value":{"name":"Refunds"}}');
INSERT INTO "agent_messages_notes" VALUES(6,'plain','chain',4,'{"v":1,"value":{"response_id":"resp_1","scope":"openai","held":4,"digest":"digest"}}');
INSERT INTO "agent_messages_notes" VALUES(7,'plain','575a2e883af9e62bfc75926729d7a5f3',4,'');
INSERT INTO "agent_messages_notes" VALUES(8,'plain','114d6fd9f4b1ec193c8d033442aa13c3',4,'{"v":1,"value":{"response_id":"resp_1","scope":"openai","held":4,"digest":"digest"}}');
INSERT INTO "agent_messages_notes" VALUES(9,'plain','summary',3,'{"v":1,"value":{"text":"A refund was made.","of":"94180aaec5b103ff0cd81113572b878c"}}');
INSERT INTO "agent_messages_notes" VALUES(10,'plain','550457cbe4fd279702d49ef5818adf0c',4,'');
INSERT INTO "agent_messages_notes" VALUES(11,'plain','log',5,'{"v":1,"at":1798199219.767,"added":1,"about":{"agent":"Refunds"}}');
INSERT INTO "agent_messages_notes" VALUES(12,'plain','df2f9eef2a33374370861b4aab91b99d',5,'');
INSERT INTO "agent_messages_notes" VALUES(13,'plain','log',4,'{"v":1,"at":1798199219.77,"removed":[[5,"{\"content\":\"oops\",\"role\":\"user\"}"]],"about":null}');
INSERT INTO "agent_messages_notes" VALUES(14,'plain','7010b9a19b94e95f1a9fd8191b85294a',4,'');
CREATE TABLE "agent_sessions" (
    session_id TEXT PRIMARY KEY,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
INSERT INTO "agent_sessions" VALUES('plain','2026-12-25 11:46:59','2026-12-25 11:46:59');
CREATE INDEX "idx_agent_messages_session_id" ON "agent_messages" (session_id, id);
CREATE INDEX "idx_agent_messages_notes_topic" ON "agent_messages_notes" (session_id, topic, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('agent_messages',5);
COMMIT;
