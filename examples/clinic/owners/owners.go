package owners

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/virga/virga/examples/clinic/api"
	"github.com/virga/virga/examples/clinic/database"
	"github.com/virga/virga/httpapi"
)

const schema = `
CREATE TABLE IF NOT EXISTS owners (
	id         BIGSERIAL PRIMARY KEY,
	first_name TEXT NOT NULL,
	last_name  TEXT NOT NULL,
	city       TEXT NOT NULL,
	telephone  TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS pets (
	id         BIGSERIAL PRIMARY KEY,
	owner_id   BIGINT NOT NULL REFERENCES owners ON DELETE CASCADE,
	name       TEXT NOT NULL,
	type       TEXT NOT NULL,
	birth_date DATE NOT NULL
);
CREATE INDEX IF NOT EXISTS pets_by_owner ON pets (owner_id)`

const (
	ownerColumns = "id, first_name, last_name, city, telephone"
	petColumns   = "id, name, type, birth_date"
)

func ownerFields(o *api.Owner) []any {
	return []any{&o.ID, &o.FirstName, &o.LastName, &o.City, &o.Telephone}
}

func petFields(p *api.Pet) []any { return []any{&p.ID, &p.Name, &p.Type, &p.BirthDate} }

// owners implements api.Owners. Its arguments are valid, and its caller has the role.
type owners struct {
	db     *sql.DB
	visits api.Visits
}

func (s owners) List(ctx context.Context, lastName string, page httpapi.Pageable) (httpapi.Page[api.Owner], error) {
	const matching = " FROM owners WHERE substr(last_name, 1, length($1)) = $1"
	var total int64
	if err := s.db.QueryRowContext(ctx, "SELECT count(*)"+matching, lastName).Scan(&total); err != nil {
		return httpapi.Page[api.Owner]{}, err
	}
	found, err := database.All(ctx, s.db, ownerFields,
		"SELECT "+ownerColumns+matching+orderBy(page.Sort)+" LIMIT $2 OFFSET $3", lastName, page.Size, page.Offset())
	return httpapi.NewPage(found, page, total), err
}

// orderBy takes only the properties that the route's virga:sort lists.
func orderBy(sort []httpapi.Order) string {
	var columns []string
	for _, order := range sort {
		column := map[string]string{"lastName": "last_name", "city": "city"}[order.Property]
		if order.IgnoreCase {
			column = "lower(" + column + ")"
		}
		if order.Descending {
			column += " DESC"
		}
		columns = append(columns, column)
	}
	return " ORDER BY " + strings.Join(append(columns, "id"), ", ") // so that pages do not overlap
}

func (s owners) Create(ctx context.Context, c api.Contact) (httpapi.Response[api.Owner], error) {
	owner := api.Owner{Contact: c}
	err := s.db.QueryRowContext(ctx, "INSERT INTO owners (first_name, last_name, city, telephone) VALUES ($1, $2, $3, $4) RETURNING id",
		c.FirstName, c.LastName, c.City, c.Telephone).Scan(&owner.ID)
	return httpapi.Created(fmt.Sprint("/owners/", owner.ID), owner), err
}

func (s owners) Get(ctx context.Context, id int64) (api.Owner, error) {
	return database.One(ctx, s.db, ownerFields, api.ErrNoOwner, "SELECT "+ownerColumns+" FROM owners WHERE id = $1", id)
}

func (s owners) Update(ctx context.Context, id int64, c api.Contact) (api.Owner, error) {
	return database.One(ctx, s.db, ownerFields, api.ErrNoOwner,
		"UPDATE owners SET first_name = $2, last_name = $3, city = $4, telephone = $5 WHERE id = $1 RETURNING "+ownerColumns,
		id, c.FirstName, c.LastName, c.City, c.Telephone)
}

func (s owners) Delete(ctx context.Context, id int64) error {
	_, err := database.One(ctx, s.db, ownerFields, api.ErrNoOwner, "DELETE FROM owners WHERE id = $1 RETURNING "+ownerColumns, id)
	return err
}

func (s owners) AddPet(ctx context.Context, id int64, a api.Animal) (httpapi.Response[api.Pet], error) {
	pet, err := database.One(ctx, s.db, petFields, api.ErrNoOwner,
		"INSERT INTO pets (owner_id, name, type, birth_date) SELECT id, $2, $3, $4 FROM owners WHERE id = $1 RETURNING "+petColumns,
		id, a.Name, a.Type, a.BirthDate)
	return httpapi.Created(fmt.Sprint("/pets/", pet.ID), pet), err
}

func (s owners) GetPet(ctx context.Context, id int64) (api.Pet, error) {
	return database.One(ctx, s.db, petFields, api.ErrNoPet, "SELECT "+petColumns+" FROM pets WHERE id = $1", id)
}

func (s owners) GetRecord(ctx context.Context, id int64) (record api.Record, err error) {
	if record.Owner, err = s.Get(ctx, id); err != nil {
		return record, err
	}
	record.Pets, err = database.All(ctx, s.db, petFields, "SELECT "+petColumns+" FROM pets WHERE owner_id = $1 ORDER BY id", id)
	if err != nil || len(record.Pets) == 0 {
		return record, err
	}
	var pets []int64
	for _, pet := range record.Pets {
		pets = append(pets, pet.ID)
	}
	record.Visits, err = s.visits.OfPets(ctx, pets) // ctx carries the caller's token and deadline
	if errors.Is(err, errVisitsUnavailable) {
		record.VisitsUnavailable, err = true, nil
	}
	return record, err
}
