package httpapi

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/quickjson"
)

// The sizes of a page, which are Spring Data's.
const (
	DefaultPageSize = 20
	MaxPageSize     = 2000
)

const maxSortOrders = 100

// A Pageable asks for one page of a list, as Spring Data's does:
// ?page=2&size=50&sort=city,desc&sort=name.
type Pageable struct {
	// Page counts from zero.
	Page int
	// Size is from 1 to [MaxPageSize] in a handler. A client leaves out a zero.
	Size int
	Sort []Order
}

// Offset returns how many items come before the page.
func (p Pageable) Offset() int64 { return int64(p.Page) * int64(p.Size) }

// An Order is one key of a sort.
type Order struct {
	// Property holds only ASCII letters, digits, underscores and dots in a handler.
	Property   string
	Descending bool
	IgnoreCase bool
}

// String returns the order as the value of a sort parameter.
func (o Order) String() string {
	text := o.Property + ",asc"
	if o.Descending {
		text = o.Property + ",desc"
	}
	if o.IgnoreCase {
		text += ",ignorecase"
	}
	return text
}

// BindPageable reads a Pageable from three optional parameters. As in Spring, a page or
// size that is not valid gets its default, and a size is cut to [MaxPageSize]. If any
// properties are given as sortable, a sort by another is refused.
func BindPageable(dst *Pageable, page, size, sort Param, sortable ...string) {
	*dst = Pageable{Page: page.count(0, 0), Size: min(size.count(1, DefaultPageSize), MaxPageSize)}
	add := func(text string) bool {
		var err error
		if dst.Sort, err = appendOrders(dst.Sort, text, sortable); err != nil {
			sort.invalid(err)
		}
		return err == nil
	}
	if first, repeated, _ := sort.first(); repeated {
		sort.values(add)
	} else {
		add(first)
	}
}

// count returns the parameter's value if it is a whole number from least up, or else
// its default, or else otherwise.
func (v Param) count(least, otherwise int) int {
	text, _, _ := v.first()
	for _, text := range []string{text, v.fallback} {
		if n, err := strconv.ParseInt(text, 10, 32); err == nil && int(n) >= least {
			return int(n)
		}
	}
	return otherwise
}

var propertyName = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)*$`)

// appendOrders parses PROPERTY[,PROPERTY...][,asc|desc][,ignorecase].
func appendOrders(orders []Order, text string, sortable []string) ([]Order, error) {
	if len(orders)+strings.Count(text, ",") > maxSortOrders {
		return nil, fmt.Errorf("it has more than the limit of %d properties", maxSortOrders)
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
	cutLast := func(word string) bool {
		found := len(words) > 0 && strings.EqualFold(words[len(words)-1], word)
		if found {
			words = words[:len(words)-1]
		}
		return found
	}
	order := Order{IgnoreCase: cutLast("ignorecase")}
	order.Descending = !cutLast("asc") && cutLast("desc")
	for _, order.Property = range words {
		switch {
		case len(sortable) > 0 && !slices.Contains(sortable, order.Property):
			return nil, fmt.Errorf("want one of %s, with asc or desc after a comma", strings.Join(sortable, ", "))
		case !propertyName.MatchString(order.Property):
			return nil, errors.New("want the name of a property, with asc or desc after a comma")
		}
		orders = append(orders, order)
	}
	return orders, nil
}

// A Page is one page of a list. It is written as Spring Data writes a Page, with
// totalPages, first, last and the rest, and is also read from a PagedModel.
type Page[T any] struct {
	Content []T
	// Number and Size are those that were asked for.
	Number, Size  int
	TotalElements int64
	// Sorted says that the request had a sort.
	Sorted bool
}

// NewPage returns the answer to request. total counts the items of all pages.
func NewPage[T any](content []T, request Pageable, total int64) Page[T] {
	return Page[T]{Content: content, Number: request.Page, Size: request.Size, TotalElements: total, Sorted: len(request.Sort) > 0}
}

// TotalPages returns the number of pages.
func (p Page[T]) TotalPages() int {
	if p.Size <= 0 {
		return 1
	}
	return int((p.TotalElements + int64(p.Size) - 1) / int64(p.Size))
}

// IsLast reports whether no page follows.
func (p Page[T]) IsLast() bool { return p.Number >= p.TotalPages()-1 }

// MarshalJSON implements [encoding/json.Marshaler].
func (p Page[T]) MarshalJSON() ([]byte, error) {
	content, err := quickjson.Marshal(p.Content)
	if err != nil {
		return nil, err
	}
	sort := fmt.Sprintf(`{"sorted":%t,"unsorted":%t,"empty":%[2]t}`, p.Sorted, !p.Sorted)
	return fmt.Appendf(make([]byte, 0, len(content)+400), `{"content":%s,"number":%d,"size":%d,"totalElements":%d,"totalPages":%d,`+
		`"numberOfElements":%d,"first":%t,"last":%t,"empty":%t,"sort":%s,`+
		`"pageable":{"pageNumber":%[2]d,"pageSize":%[3]d,"offset":%[11]d,"paged":true,"unpaged":false,"sort":%[10]s}}`,
		content, p.Number, p.Size, p.TotalElements, p.TotalPages(),
		len(p.Content), p.Number == 0, p.IsLast(), len(p.Content) == 0, sort, int64(p.Number)*int64(p.Size)), nil
}

type pageNumbers struct {
	Number        int   `json:"number"`
	Size          int   `json:"size"`
	TotalElements int64 `json:"totalElements"`
}

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (p *Page[T]) UnmarshalJSON(data []byte) error {
	var page struct {
		pageNumbers
		Content []T          `json:"content"`
		Model   *pageNumbers `json:"page"`
		Sort    any          `json:"sort"` // an object, or with OpenFeign's module a list
	}
	// Whoever decodes the whole document has already limited the size of Content.
	if err := quickjson.Decode(data, &page, 1<<40); err != nil {
		return err
	}
	if page.Model != nil {
		page.pageNumbers = *page.Model
	}
	object, _ := page.Sort.(map[string]any)
	orders, _ := page.Sort.([]any)
	*p = Page[T]{page.Content, page.Number, page.Size, page.TotalElements, object["sorted"] == true || len(orders) > 0}
	return nil
}
