package bus

// Reminders counts the events that are kept for repeating.
func (b *Bus) Reminders() int {
	b.reminders.mu.Lock()
	defer b.reminders.mu.Unlock()
	return b.reminders.latest.Len()
}
