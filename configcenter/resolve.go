package configcenter

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/virga/virga/internal/spring/cipher"
	"github.com/virga/virga/internal/spring/props"
)

var errNoKey = errors.New("the value is encrypted, and encrypt.key is not set")

// resolve decrypts values and fills placeholders. What only concerns readers
// of one key goes into its Err, and the rest into the snapshot's fault.
func (s *Snapshot) resolve(generate generator) {
	s.named = map[string]bool{}
	s.decrypt(generate)
	r := s.resolver(generate)
	for i, e := range s.everything {
		if e.literal || e.Err != nil || !strings.Contains(e.Value, "${") {
			continue
		}
		value := e.template()
		if i >= len(s.entries) {
			value.Key = s.env.all[i-len(s.entries)].name
		}
		resolved, err := r.Resolve(value)
		e.Value, e.Secret, e.Err, e.literal = resolved.Text, resolved.Secret, err, err == nil
		// A stray variable is no reason to refuse the configuration.
		if errors.Is(err, props.ErrRunaway) && i < len(s.entries) && s.fault == nil {
			s.fault = e.Errorf("%w", err)
		}
	}
}

// everything yields the entries and then the variables, counting through both.
func (s *Snapshot) everything(yield func(int, *entry) bool) {
	for i, e := range s.entries {
		if !yield(i, e) {
			return
		}
	}
	for i, v := range s.env.all {
		if !yield(len(s.entries)+i, &v.entry) {
			return
		}
	}
}

func (e *entry) template() props.Value {
	return props.Value{Key: e.Key, Text: e.Value, Literal: e.literal, Secret: e.Secret, Err: e.Err}
}

func (s *Snapshot) resolver(generate generator) *props.Resolver {
	return &props.Resolver{Generate: generate, Lookup: func(name string) (props.Value, bool) {
		key := props.Canonical(name)
		e, v := s.nodes[key].pick(name), s.env.named(name)
		if e != nil && (e.Key == name || v == nil) {
			s.named[e.identity()] = true
			return e.template(), true
		}
		if v == nil {
			v = s.env.find(key, true)
		}
		if v == nil {
			return props.Value{}, false
		}
		s.named[v.identity()] = true
		value := v.template()
		value.Key = v.name
		return value, true
	}}
}

func (s *Snapshot) decrypt(generate generator) {
	var c *cipher.Cipher
	var keyErr error
	for i, e := range s.everything {
		if !strings.HasPrefix(e.Value, cipher.Prefix) {
			continue
		}
		if c == nil && keyErr == nil {
			c, keyErr = s.cipher(generate)
		}
		e.Secret, e.Err = true, keyErr
		if keyErr == nil {
			e.Value, e.Err = c.Decrypt(e.Value)
			e.literal = true
		}
		if e.Err != nil && !errors.Is(e.Err, errNoKey) && i < len(s.entries) {
			s.fault = cmp.Or(s.fault, e.Errorf("cannot decrypt: %w", e.Err))
		}
	}
}

func (s *Snapshot) cipher(generate generator) (*cipher.Cipher, error) {
	r := s.resolver(generate)
	key, err := r.Resolve(props.Value{Text: "${encrypt.key:}"})
	if err != nil || key.Text == "" {
		return nil, errNoKey
	}
	salt, err := r.Resolve(props.Value{Text: "${encrypt.salt:}"})
	if err != nil {
		return nil, fmt.Errorf("encrypt.salt: %w", err)
	}
	return cipher.New(key.Text, salt.Text)
}
