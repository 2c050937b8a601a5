package configcenter

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/cipher"
	"github.com/virga/virga/internal/props"
)

var errNoKey = errors.New("the value is encrypted, and encrypt.key is not set")

// resolve decrypts values and fills placeholders. What only concerns readers
// of one key goes into its Err, and the rest into the snapshot's fault.
func (s *Snapshot) resolve(seed seed) {
	all := make([]*entry, 0, len(s.entries)+len(s.env.all))
	all = append(all, s.entries...)
	for _, v := range s.env.all {
		all = append(all, &v.entry)
	}
	s.decrypt(all, seed)
	r := s.resolver(seed)
	for i, e := range all {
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
		if errors.Is(err, props.ErrRunaway) && i < len(s.entries) {
			s.fault = cmp.Or(s.fault, e.Errorf("%w", err))
		}
	}
}

func (e *entry) template() props.Value {
	return props.Value{Key: e.Key, Text: e.Value, Literal: e.literal, Secret: e.Secret, Err: e.Err}
}

func (s *Snapshot) resolver(seed seed) *props.Resolver {
	return &props.Resolver{Generate: seed.generate, Lookup: func(name string) (props.Value, bool) {
		key := props.Canonical(name)
		e, v := s.nodes[key].pick(name), s.env.byName[name]
		if e != nil && (e.Key == name || v == nil) {
			return e.template(), true
		}
		if v == nil {
			v = s.env.find(key, true)
		}
		if v == nil {
			return props.Value{}, false
		}
		value := v.template()
		value.Key = v.name
		return value, true
	}}
}

func (s *Snapshot) decrypt(all []*entry, seed seed) {
	var c *cipher.Cipher
	var keyErr error
	for i, e := range all {
		if !strings.HasPrefix(e.Value, cipher.Prefix) {
			continue
		}
		if c == nil && keyErr == nil {
			c, keyErr = s.cipher(seed)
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

func (s *Snapshot) cipher(seed seed) (*cipher.Cipher, error) {
	r := s.resolver(seed)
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

// A seed makes each ${random.*} placeholder give the same value at every
// refresh, so that an instance id built from one stays put.
type seed string

func newSeed() seed { return seed(rand.Text()) }

var randomNumber = regexp.MustCompile(`^random\.(int|long)(?:[(\[] *(?:(-?\d+) *, *)?(-?\d+) *[)\]])?$`)

func (s seed) generate(name, place string) (string, bool) {
	if !strings.HasPrefix(name, "random.") {
		return "", false
	}
	sum := sha256.Sum256([]byte(string(s) + place))
	switch name {
	case "random.value":
		return hex.EncodeToString(sum[:16]), true
	case "random.uuid":
		sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80
		return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]), true
	}
	m, n := randomNumber.FindStringSubmatch(name), binary.BigEndian.Uint64(sum[:])
	switch {
	case m == nil:
		return "", false
	case m[3] != "":
		low, lowErr := strconv.ParseInt(cmp.Or(m[2], "0"), 10, 64)
		high, highErr := strconv.ParseInt(m[3], 10, 64)
		if lowErr != nil || highErr != nil || low >= high {
			return "", false
		}
		return strconv.FormatInt(low+int64(n%uint64(high-low)), 10), true
	case m[1] == "int":
		return strconv.Itoa(int(int32(n))), true
	}
	return strconv.FormatInt(int64(n), 10), true
}
