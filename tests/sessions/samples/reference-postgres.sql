CREATE TABLE public.agent_messages (
    id integer NOT NULL,
    session_id character varying NOT NULL,
    message_data text NOT NULL,
    created_at timestamp without time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
CREATE SEQUENCE public.agent_messages_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.agent_messages_id_seq OWNED BY public.agent_messages.id;
CREATE TABLE public.agent_sessions (
    session_id character varying NOT NULL,
    created_at timestamp without time zone DEFAULT CURRENT_TIMESTAMP NOT NULL,
    updated_at timestamp without time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
ALTER TABLE ONLY public.agent_messages ALTER COLUMN id SET DEFAULT nextval('public.agent_messages_id_seq'::regclass);
INSERT INTO public.agent_messages VALUES (1, 'plain', '{"content":"\u6211\u8981\u9000\u6b3e \ud83d\ude42","role":"user"}', '2026-12-25 11:46:49.533509');
INSERT INTO public.agent_messages VALUES (2, 'plain', '{"type":"function_call","call_id":"c1","name":"refund","arguments":"{}"}', '2026-12-25 11:46:49.533509');
INSERT INTO public.agent_messages VALUES (3, 'plain', '{"call_id":"c1","output":"done","type":"function_call_output"}', '2026-12-25 11:46:49.533509');
INSERT INTO public.agent_messages VALUES (4, 'plain', '{"content":"Refunded.","role":"assistant"}', '2026-12-25 11:46:49.533509');
INSERT INTO public.agent_sessions VALUES ('plain', '2026-12-25 11:46:49.533509', '2026-12-25 11:46:49.533509');
SELECT pg_catalog.setval('public.agent_messages_id_seq', 4, true);
ALTER TABLE ONLY public.agent_messages
    ADD CONSTRAINT agent_messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.agent_sessions
    ADD CONSTRAINT agent_sessions_pkey PRIMARY KEY (session_id);
CREATE INDEX idx_agent_messages_session_id ON public.agent_messages USING btree (session_id, id);
ALTER TABLE ONLY public.agent_messages
    ADD CONSTRAINT agent_messages_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.agent_sessions(session_id) ON DELETE CASCADE;
