package springkeys

// Shedding reads whether an overloaded service refuses what it cannot answer.
func Shedding(r *Reader) bool { return Or(r, true, Bool, "virga.shed.enabled") }
