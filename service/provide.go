package service

import "sync"

// provided holds the values that modules have given to [Service.Provide].
type provided struct {
	mu     sync.Mutex
	values []any
}

// Provide offers a value that a module has made to the app's Build, which gets it
// from [Provided].
func (s *Service) Provide(value any) {
	s.provided.mu.Lock()
	defer s.provided.mu.Unlock()
	s.provided.values = append(s.provided.values, value)
}

// Provided returns the first value given to [Service.Provide] that is a T.
func Provided[T any](s *Service) (value T, ok bool) {
	s.provided.mu.Lock()
	defer s.provided.mu.Unlock()
	for _, v := range s.provided.values {
		if value, ok = v.(T); ok {
			break
		}
	}
	return value, ok
}
