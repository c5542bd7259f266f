"""What a call costs beside its arithmetic: overhead, more ranks than cores, and a slower link."""
