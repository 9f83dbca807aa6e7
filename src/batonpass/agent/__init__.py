"""What a user declares: agents, tools, handoffs, guardrails, hooks and context."""
