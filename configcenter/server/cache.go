package server

import (
	"bytes"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/virga/virga/internal/props"
)

const (
	maxAnswers     = 4096
	maxAnswerBytes = 64 << 20
	maxParsedFiles = 1024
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
			if c.size += len(body); err != nil {
				delete(c.answers, key) // the cause may pass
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
	files *lru.Cache[string, parsedFile]
}

type parsedFile struct {
	data      []byte
	documents func() ([]props.Document, error)
}

func newParseCache() *parseCache {
	files, _ := lru.New[string, parsedFile](maxParsedFiles) // it fails only for a size below one
	return &parseCache{files: files}
}

// parse returns documents that the caller must not change.
func (c *parseCache) parse(name string, data []byte) ([]props.Document, error) {
	c.mu.Lock()
	f, ok := c.files.Get(name)
	if !ok || !bytes.Equal(f.data, data) {
		f = parsedFile{data, sync.OnceValues(func() ([]props.Document, error) { return props.Parse(name, data) })}
		c.files.Add(name, f)
	}
	c.mu.Unlock()
	return f.documents()
}
