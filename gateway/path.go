package gateway

import (
	"math/bits"
	"net/url"
	"slices"
	"strings"
)

const (
	maxPathBytes = 16 << 10
	// maxReadingBytes bounds a path's length times the ways to read it, so that a
	// crafted path cannot cause much work. At worst it allows a path of 1 KiB.
	maxReadingBytes = 64 << 10
)

// A path is forwarded as the client wrote it, so the gateway cannot know how a
// backend will interpret it: servers differ on whether %2F or a backslash divides
// segments, on whether ;params count, and some decode twice. Each interpretation
// is a "reading". One reading chooses the route, but access rules check all of them.

// A dialect is a set of options for how a server interprets a path.
type dialect uint8

const (
	cutRawParams     dialect = 1 << iota // drops ;params before decoding
	cutParams                            // drops ;params after decoding
	decodeTwice                          // decodes what it has decoded
	splitAtEncoded                       // takes %2F for a slash
	splitAtBackslash                     // takes \ for a slash
	trimSpace                            // ignores white space around a segment
)

// rawPath returns the path of u as it was received. If one byte is not validly
// encoded, EscapedPath would encode the whole path again, and lose any %2F.
func rawPath(u *url.URL) string {
	if u.RawPath != "" && unescape(u.RawPath) == u.Path {
		return u.RawPath
	}
	return u.EscapedPath()
}

// setRawPath makes u ask for exactly the path raw.
func setRawPath(u *url.URL, raw string) {
	u.Path = unescape(raw)
	if !strings.HasPrefix(raw, "//") {
		u.Opaque = raw
		return
	}
	// An opaque //x would be sent as a host. RawPath is honoured only if it is
	// valid, so the few bytes that are not have to be encoded.
	var b strings.Builder
	for i := range len(raw) {
		if c := raw[i : i+1]; raw[i] <= ' ' || raw[i] >= 0x7f || strings.ContainsAny(c, "\"<>\\^`{|}") {
			b.WriteString(url.PathEscape(c))
		} else {
			b.WriteString(c)
		}
	}
	u.RawPath = b.String()
}

// readPath appends to dst each distinct way to read the raw path, the one that
// chooses the route first. It reports false for a path that is not safe to
// forward, because some reading of it has a dot segment or ends early, or
// because it has too many to check.
func readPath(dst []string, raw string) (readings []string, ok bool) {
	if !strings.HasPrefix(raw, "/") {
		return nil, false
	}
	plain := true
	for i := range len(raw) {
		switch c := raw[i]; c {
		case '#', '?':
			return nil, false
		case '%', ';', '\\':
			plain = false
		case '.', '/':
			plain = plain && (i == 0 || raw[i-1] != '/')
		default:
			if c <= ' ' || c == 0x7f {
				return nil, false
			}
		}
	}
	if plain {
		return append(dst, raw), true
	}

	once := unescape(raw)
	twice := unescape(once)
	if strings.IndexByte(twice, 0) >= 0 {
		return nil, false
	}
	possible := dialectsFor(raw, once, twice)
	if len(raw)<<bits.OnesCount8(uint8(possible)) > maxReadingBytes {
		return nil, false
	}
	first, ok := read(raw, possible&cutRawParams)
	dst = append(dst, first)
	// This visits every subset of the possible options.
	for d := possible; ok && possible != 0; d = (d - 1) & possible {
		var reading string
		reading, ok = read(raw, d)
		if !slices.Contains(dst, reading) {
			dst = append(dst, reading)
		}
		if d == 0 {
			break
		}
	}
	return dst, ok
}

// dialectsFor returns the options that could make a difference to a path,
// given also decoded once and twice.
func dialectsFor(raw, once, twice string) (d dialect) {
	if strings.Contains(raw, ";") {
		d |= cutRawParams
	}
	if strings.Contains(twice, ";") {
		d |= cutParams
	}
	if twice != once {
		d |= decodeTwice
	}
	if strings.Count(twice, "/") != strings.Count(raw, "/") {
		d |= splitAtEncoded
	}
	if strings.Contains(twice, `\`) {
		d |= splitAtBackslash
	}
	if strings.ContainsAny(twice, whiteSpace) {
		d |= trimSpace
	}
	return d
}

const whiteSpace = " \t\r\n\f\v"

// read returns the path that a server of dialect d would act on, without empty
// segments, and whether it is free of dot segments.
func read(raw string, d dialect) (path string, ok bool) {
	var b strings.Builder
	b.Grow(len(raw))
	last := ""
	for segment := range strings.SplitSeq(raw[1:], "/") {
		if d&cutRawParams != 0 {
			segment, _, _ = strings.Cut(segment, ";")
		}
		segment = unescape(segment)
		if d&decodeTwice != 0 {
			segment = unescape(segment)
		}
		if d&splitAtEncoded == 0 {
			segment = strings.ReplaceAll(segment, "/", "%2F")
		}
		if d&splitAtBackslash != 0 {
			segment = strings.ReplaceAll(segment, `\`, "/")
		}
		for part := range strings.SplitSeq(segment, "/") {
			if d&cutParams != 0 {
				part, _, _ = strings.Cut(part, ";")
			}
			if d&trimSpace != 0 {
				part = strings.Trim(part, whiteSpace)
			}
			if part == "." || part == ".." {
				return "", false
			}
			last = part
			if part != "" {
				b.WriteByte('/')
				b.WriteString(part)
			}
		}
	}
	if last == "" {
		b.WriteByte('/')
	}
	return b.String(), true
}

// unescape decodes each valid %XX and, like a lenient server but unlike
// url.PathUnescape, leaves any other percent sign as it is.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	b := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if hi, lo := unhex(s[i+1]), unhex(s[i+2]); hi >= 0 && lo >= 0 {
				c = byte(hi<<4 | lo)
				i += 2
			}
		}
		b = append(b, c)
	}
	return string(b)
}

func unhex(c byte) int {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return int(c - '0')
	case 'a' <= lower && lower <= 'f':
		return int(lower-'a') + 10
	}
	return -1
}

// cutSegments splits a raw path after n segments, counted as in the reading
// that chooses the route.
func cutSegments(raw string, n int) (head, rest string) {
	end := 0
	for n > 0 && end < len(raw) {
		end++ // the slash
		if end < len(raw) && raw[end] != '/' && raw[end] != ';' {
			n--
		}
		for end < len(raw) && raw[end] != '/' {
			end++
		}
	}
	return raw[:end], raw[end:]
}

// withoutParams returns a raw path without its ;params, which may contain session ids.
func withoutParams(raw string) string {
	if !strings.Contains(raw, ";") {
		return raw
	}
	segments := strings.Split(raw, "/")
	for i, s := range segments {
		segments[i], _, _ = strings.Cut(s, ";")
	}
	return strings.Join(segments, "/")
}
