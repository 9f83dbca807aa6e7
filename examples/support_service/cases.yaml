# Model-written and model-labelled.
- {input: "Where is order A-18?", expected_agent: Orders, expected_tools: [track_order]}
- {input: "Please refund order A-17.", expected_agent: Refunds, expected_tools: [refund_order]}
- {input: 我的订单 A-18 到哪了？, expected_agent: Orders, expected_tools: [track_order]}
- {input: 订单 A-17 我要退款。, expected_agent: Refunds, expected_tools: [refund_order]}
