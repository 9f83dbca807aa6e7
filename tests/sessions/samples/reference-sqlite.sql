BEGIN TRANSACTION;
CREATE TABLE agent_messages (
                id INTEGER PRIMARY KEY AUTOINCREMENT,
                session_id TEXT NOT NULL,
                message_data TEXT NOT NULL,
                created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
                FOREIGN KEY (session_id) REFERENCES agent_sessions (session_id)
                    ON DELETE CASCADE
            );
INSERT INTO "agent_messages" VALUES(1,'plain','{"content": "\u6211\u8981\u9000\u6b3e \ud83d\ude42", "role": "user"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(2,'plain','{"type": "function_call", "call_id": "c1", "name": "refund", "arguments": "{}"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(3,'plain','{"call_id": "c1", "output": "done", "type": "function_call_output"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(4,'plain','{"content": "Refunded.", "role": "assistant"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(5,'会话','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlepEVVMv15M9oKN5qYg96s8E6ZRvkLmalXYmLPYaHjSI0VqqOGlNWbhuBWwVLnRr2iYR72miJsTCMOvugbeF0fwdjk6rDzeWL6P31u2xrjTD-pNqc1t_fVOOgEdB6smcV2x"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(6,'会话','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlep_-13WOYM114tRupaikdCxIp_tyll0zisX61YhdMoFZ908JM57G4J8gQ-krLhJKvFLjxOG5baUmBgW8JmLsj8xuJIRhGpFc0kFJYjZt4UmWm7LiCwrdn2u6HwlaoUcVKJwPzbnDYK11i1dIiEL1ooqTbcQMhgSsHBXRl78Etv1Tg="}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(7,'会话','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlepk_GLxCgQucZJVcBVH_LfhxA1dgameHNd95M-Cz92yBcmUd7ZZEfE2UycKdVYXdGwNs1D_T8iW8BuOprQnA0IObJtqNUE26HYo58p-KDVdRM6gQZeKlsGxKPMrivcWSLr7YeK1UOIk7PIXNMG17D6lw=="}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(8,'会话','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlepDXjJDpudAmOhDculHn_W5oKgc7YmouVwK69CE9sSH2WjTbMQaKdVIAqLg4Bpll_zq06TmTvkOsV7gCKZGq0xw29t3GShNEBQBhWlIpiYczgbemSgx-hRycLfDTNgHP3r"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(9,'fernet','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlepUsx7hn8dJtN-isjjleqi94vcH2VXz2kfdbhzHFSdJfGfh40uG9p6h4yqfalOVxmqS3a904C9v4wbsJWdYHR_9eJ8nOPSkUKQu0nZLINM7ud-yU0A4EAokBcEwnlQUW9v"}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(10,'fernet','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlepXXgC5vO9PkmuYHRTITFEN7enrE0-756Z4U-2qLJnu-anAgQpeEBjLE2wxfRE_UWyjrLNgkoXGI-DFDiYfweQ1gcD8nGk7hnU4moSsjiJmwnBo5ATli8_5i2EsDuiD7E1mJo5jrPFZZRUjlFwyJMJsNfIKfxb1y5JgLSan90fk7I="}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(11,'fernet','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlepyY-O2VIr6h92OWL8ZFE7HeSs5K7pwUX9wlpL2qhyUGlCdc8X_FzlMb8Zq2B4KIkqX0VynxiZn0kgqP2R6-e4j4gzAbXiGEDnZGrBp9U15PXu3jRDIj8CMQ8LhKXmhMkV06hhTse2KYYiZyFZp-Hg1g=="}','2026-12-25 11:46:49');
INSERT INTO "agent_messages" VALUES(12,'fernet','{"__enc__": 1, "v": 1, "kid": "hkdf-v1", "payload": "gAAAAABrLlep-C5_JNO4pm8XG60T3v1aAufMoSpxnErV1NSfBOcJmVxu3AgZavfeplvVI5P27uhC1eNxu8teyaiOTmFzJAlDYY-225_Cac-MuevORvpZzI56rCMdmpzvqYXbVnc7KYfG"}','2026-12-25 11:46:49');
CREATE TABLE agent_sessions (
                session_id TEXT PRIMARY KEY,
                created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
                updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP
            );
INSERT INTO "agent_sessions" VALUES('plain','2026-12-25 11:46:49','2026-12-25 11:46:49');
INSERT INTO "agent_sessions" VALUES('会话','2026-12-25 11:46:49','2026-12-25 11:46:49');
INSERT INTO "agent_sessions" VALUES('fernet','2026-12-25 11:46:49','2026-12-25 11:46:49');
CREATE INDEX idx_agent_messages_session_id
            ON agent_messages (session_id, id)
        ;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('agent_messages',12);
COMMIT;
