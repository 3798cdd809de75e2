"""Event time: the watermark and the quarantine. See "The stream clock" in docs/rules.md."""
