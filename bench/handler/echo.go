package handler

import (
	"context"
	"strings"
)

// Echo implements [Users] by answering with what it is given.
type Echo struct{}

// Get names the user after the language.
func (Echo) Get(_ context.Context, id int64, lang string) (User, error) { return User{id, lang}, nil }

// Create returns the user.
func (Echo) Create(_ context.Context, u User) (User, error) { return u, nil }

// Register returns the owner.
func (Echo) Register(_ context.Context, o Owner) (Owner, error) { return o, nil }

// Count returns the number of visits.
func (Echo) Count(_ context.Context, visits []Visit) (int, error) { return len(visits), nil }

// OwnerJSON returns a valid [Owner] with so many pets.
func OwnerJSON(pets int) string {
	list := strings.Repeat(`,{"name":"Leo","kind":"cat"}`, pets)[1:]
	return `{"name":"George Franklin","email":"george@example.com","age":44,"pets":[` + list + `]}`
}
