BEGIN TRANSACTION;
CREATE TABLE "agent_messages" (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL,
    message_data TEXT NOT NULL,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    FOREIGN KEY (session_id) REFERENCES "agent_sessions" (session_id) ON DELETE CASCADE);
INSERT INTO "agent_messages" VALUES(1,'plain','{"content":"refund 1","role":"user"}','2026-12-25 17:47:28');
INSERT INTO "agent_messages" VALUES(2,'plain','{"arguments":"{\"order\":\"1\"}","call_id":"c1","name":"refund","type":"function_call","id":"c1"}','2026-12-25 17:47:30');
INSERT INTO "agent_messages" VALUES(3,'plain','{"content":"refund 2","role":"user"}','2026-12-25 17:47:30');
INSERT INTO "agent_messages" VALUES(4,'plain','{"arguments":"{\"order\":\"2\"}","call_id":"c2","name":"refund","type":"function_call","id":"c2"}','2026-12-25 17:47:30');
INSERT INTO "agent_messages" VALUES(10,'plain','{"arguments":"{\"order\":\"1\"}","call_id":"c1","name":"refund","type":"function_call","id":"__fake_id__"}','2026-12-25 17:47:30');
INSERT INTO "agent_messages" VALUES(11,'plain','{"call_id":"c1","output":"paid 1","type":"function_call_output"}','2026-12-25 17:47:30');
INSERT INTO "agent_messages" VALUES(12,'plain','{"id":"scripted-message","content":[{"annotations":[],"text":"re: refund 1","type":"output_text","logprobs":[]}],"role":"assistant","status":"completed","type":"message"}','2026-12-25 17:47:30');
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
INSERT INTO "agent_messages_notes" VALUES(1,'plain','log',1,'{"v":2,"at":1798220848.931,"key":"b2765da6239fd8d19694553ee53e0851","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(2,'plain','b2765da6239fd8d19694553ee53e0851',1,'');
INSERT INTO "agent_messages_notes" VALUES(3,'plain','log',2,'{"v":2,"at":1798220850.125,"key":"9b20b99d5eba05677768a71145fa07bc","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(4,'plain','agent',2,'{"v":2,"value":{"name":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(5,'plain','chain',2,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":0,"digest":""}}');
INSERT INTO "agent_messages_notes" VALUES(6,'plain','turn',2,'{"v":2,"value":{"run":"a54a06a553d5b678ee0874ed","reason":"needs_approval","run_id":null,"waiting":[{"arguments":"{\"order\":\"1\"}","call_id":"c1","name":"refund","type":"function_call","id":"c1"}],"tools":[]}}');
INSERT INTO "agent_messages_notes" VALUES(7,'plain','9b20b99d5eba05677768a71145fa07bc',2,'');
INSERT INTO "agent_messages_notes" VALUES(8,'plain','349916e162ed12f5c7c3bf146efcaac8',2,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":0,"digest":""}}');
INSERT INTO "agent_messages_notes" VALUES(9,'plain','log',3,'{"v":2,"at":1798220850.129,"key":"2712668404ff975198c4cede22ddc034","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(10,'plain','2712668404ff975198c4cede22ddc034',3,'');
INSERT INTO "agent_messages_notes" VALUES(11,'plain','log',4,'{"v":2,"at":1798220850.131,"key":"6176299dfed2eaa9cf2b67ec7918983a","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(12,'plain','agent',4,'{"v":2,"value":{"name":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(13,'plain','chain',4,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":0,"digest":""}}');
INSERT INTO "agent_messages_notes" VALUES(14,'plain','turn',4,'{"v":2,"value":{"run":"9c56f1e8f6229067725a602f","reason":"needs_approval","run_id":null,"waiting":[{"arguments":"{\"order\":\"2\"}","call_id":"c2","name":"refund","type":"function_call","id":"c2"}],"tools":[]}}');
INSERT INTO "agent_messages_notes" VALUES(15,'plain','6176299dfed2eaa9cf2b67ec7918983a',4,'');
INSERT INTO "agent_messages_notes" VALUES(16,'plain','349916e162ed12f5c7c3bf146efcaac8',4,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":0,"digest":""}}');
INSERT INTO "agent_messages_notes" VALUES(17,'plain','log',5,'{"v":2,"at":1798220850.136,"key":"7c4a5ff1063ec6b5601caa4478345cc3","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(18,'plain','7c4a5ff1063ec6b5601caa4478345cc3',5,'');
INSERT INTO "agent_messages_notes" VALUES(19,'plain','log',6,'{"v":2,"at":1798220850.14,"key":"c9e5e81d4cc83b99327c5cc7ad5d30e9","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(22,'plain','c9e5e81d4cc83b99327c5cc7ad5d30e9',6,'');
INSERT INTO "agent_messages_notes" VALUES(23,'plain','349916e162ed12f5c7c3bf146efcaac8',6,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":8,"digest":"e705e42fc95eb251de4dee28bf9f4e5a589661d1ce71561e41f48aed18687666"}}');
INSERT INTO "agent_messages_notes" VALUES(25,'plain','log',8,'{"v":2,"at":1798220850.143,"key":"78505b76777bdc2ca07e93fb46261edb","added":2,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(27,'plain','78505b76777bdc2ca07e93fb46261edb',8,'');
INSERT INTO "agent_messages_notes" VALUES(28,'plain','log',9,'{"v":2,"at":1798220850.146,"key":"25783959cf6387eb1fb631641c86b42c","added":1,"about":{"agent":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(31,'plain','25783959cf6387eb1fb631641c86b42c',9,'');
INSERT INTO "agent_messages_notes" VALUES(32,'plain','349916e162ed12f5c7c3bf146efcaac8',9,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":4,"digest":"f7d1d71d4fce3f25273105c39f3242fb449c52aafeff2131154f573278c80920"}}');
INSERT INTO "agent_messages_notes" VALUES(33,'plain','log',12,'{"v":2,"at":1798220850.149,"key":"fa2c3f94849d2492c855e635e0178c08","removed":[[5,"{\"content\":\"parcel?\",\"role\":\"user\"}"],[6,"{\"id\":\"scripted-message\",\"content\":[{\"annotations\":[],\"text\":\"re: parcel?\",\"type\":\"output_text\",\"logprobs\":[]}],\"role\":\"assistant\",\"status\":\"completed\",\"type\":\"message\"}"]],"moved":[7,8,9],"about":null}');
INSERT INTO "agent_messages_notes" VALUES(34,'plain','agent',12,'{"v":2,"value":{"name":"Counter"}}');
INSERT INTO "agent_messages_notes" VALUES(35,'plain','chain',12,'{"v":2,"value":{"response_id":"resp-789","scope":"","held":4,"digest":"f7d1d71d4fce3f25273105c39f3242fb449c52aafeff2131154f573278c80920"}}');
INSERT INTO "agent_messages_notes" VALUES(36,'plain','turn',10,'{"v":2,"value":{"continues":1}}');
INSERT INTO "agent_messages_notes" VALUES(37,'plain','turn',11,'{"v":2,"value":{"run":"a54a06a553d5b678ee0874ed"}}');
INSERT INTO "agent_messages_notes" VALUES(38,'plain','fa2c3f94849d2492c855e635e0178c08',12,'');
CREATE TABLE "agent_sessions" (
    session_id TEXT PRIMARY KEY,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
INSERT INTO "agent_sessions" VALUES('plain','2026-12-25 17:47:28','2026-12-25 17:47:30');
CREATE INDEX "idx_agent_messages_session_id" ON "agent_messages" (session_id, id);
CREATE INDEX "idx_agent_messages_notes_topic" ON "agent_messages_notes" (session_id, topic, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('agent_messages',12);
COMMIT;
