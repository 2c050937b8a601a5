package server

import (
	"bytes"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/virga/virga/internal/spring/props"
)

const (
	maxAnswers     = 4096
	maxAnswerBytes = 64 << 20
	maxParsedFiles = 1024
	maxParsedBytes = 64 << 20
)

type answerKey struct {
	request
	versions string
}

// answerCache renders each answer once for a commit, however many ask at the
// same time. When full it starts again, which also drops old commits.
type answerCache struct {
	mu      sync.Mutex
	answers map[answerKey]func() ([]byte, error)
	size    int
}

func (c *answerCache) get(key answerKey, render func() ([]byte, error)) ([]byte, error) {
	c.mu.Lock()
	answer, ok := c.answers[key]
	if !ok {
		if c.answers == nil || len(c.answers) >= maxAnswers || c.size > maxAnswerBytes {
			c.answers, c.size = map[answerKey]func() ([]byte, error){}, 0
		}
		answer = sync.OnceValues(func() ([]byte, error) {
			body, err := render()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.size += len(body)
			if err != nil {
				delete(c.answers, key) // the cause may be temporary
			}
			return body, err
		})
		c.answers[key] = answer
	}
	c.mu.Unlock()
	return answer()
}

// parseCache keeps the documents of the latest content of each file, so that
// a file that many applications share is parsed once.
type parseCache struct {
	mu    sync.Mutex
	files *simplelru.LRU[parseKey, *parsedFile]
	size  int
}

type parseKey struct {
	name  string
	share props.Share
}

type parsedFile struct {
	data      []byte
	documents func() ([]props.Document, error)
	size      int // as counted in parseCache.size
}

func newParseCache() *parseCache {
	c := new(parseCache)
	c.files, _ = simplelru.NewLRU(maxParsedFiles, func(_ parseKey, f *parsedFile) { c.size -= f.size }) // it fails only for a size below one
	return c
}

// parse returns documents that the caller must not change.
func (c *parseCache) parse(name string, data []byte, share props.Share) ([]props.Document, error) {
	key := parseKey{name, share}
	c.mu.Lock()
	f, ok := c.files.Get(key)
	if !ok || !bytes.Equal(f.data, data) {
		f = &parsedFile{data: data}
		f.documents = sync.OnceValues(func() ([]props.Document, error) {
			documents, err := share.ParseTyped(name, data)
			c.count(key, f, footprint(data, documents))
			return documents, err
		})
		c.files.Remove(key)
		c.files.Add(key, f)
	}
	c.mu.Unlock()
	return f.documents()
}

// count records the size of a file, and drops older ones to make room for it.
func (c *parseCache) count(key parseKey, f *parsedFile, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, _ := c.files.Get(key); held != f {
		return
	}
	f.size = size
	c.size += size
	for c.size > maxParsedBytes && c.files.Len() > 1 {
		c.files.RemoveOldest()
	}
}

// footprint estimates the memory of a parsed file. Parse makes room for a
// property on each line.
func footprint(data []byte, documents []props.Document) int {
	const perProperty = 64
	size, properties := len(data), 0
	for _, d := range documents {
		for _, p := range d.Properties {
			size += len(p.Key) + len(p.Value)
		}
		properties += len(d.Properties)
	}
	if properties > 0 {
		size += len(data) + perProperty*max(properties, min(bytes.Count(data, []byte{'\n'}), props.MaxKeys))
	}
	return size
}
