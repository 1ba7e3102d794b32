package orders

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glebarez/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	snowlease "snowlease.dev/snowlease/clients/go"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDatabase(t *testing.T) *gorm.DB {
	db, err := gorm.Open(sqlite.Open(filepath.Join(t.TempDir(), "orders.db")), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	connections, err := db.DB()
	check(t, err)
	t.Cleanup(func() { check(t, connections.Close()) })
	check(t, db.AutoMigrate(&Order{}))
	return db
}

func TestRowsGetTheSidecarsIDs(t *testing.T) {
	if os.Getenv("SNOWLEASE_TEST_URL") == "" {
		t.Skip("run this under tests/with-sidecar")
	}
	db := openDatabase(t)
	before, err := ids.NextID(context.Background())
	check(t, err)
	orders := make([]Order, 500)
	check(t, db.Create(&orders[0]).Error)
	check(t, db.CreateInBatches(orders[1:], 100).Error)
	after, err := ids.NextID(context.Background())
	check(t, err)

	var stored []Order
	check(t, db.Where("id > ? AND id < ?", before, after).Order("id").Find(&stored).Error)
	if !slices.Equal(stored, orders) {
		t.Fatalf("%d rows lie between %d and %d, and they are not the 500 that were made", len(stored), before, after)
	}
}

func TestAGivenIDIsKept(t *testing.T) {
	db := openDatabase(t)
	check(t, db.Create(&Order{ID: 7, Item: "tea"}).Error)
	check(t, db.First(&Order{}, 7).Error)
}

func TestNoRowIsStoredWithoutAnID(t *testing.T) {
	db, fake, client := openDatabase(t), snowlease.NewFake(), ids
	ids = fake
	defer func() { ids = client }()
	fake.Fail("window-spent")

	if err := db.Create(&Order{Item: "tea"}).Error; !errors.Is(err, snowlease.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	if err := db.First(&Order{}).Error; !errors.Is(err, gorm.ErrRecordNotFound) {
		t.Fatalf("a row was stored: %v", err)
	}
}

func TestTheReadmeShowsTheseLines(t *testing.T) {
	source, err := os.ReadFile("order.go")
	check(t, err)
	readme, err := os.ReadFile("../../README.md")
	check(t, err)
	_, lines, found := strings.Cut(string(source), "\n)\n\n")
	if !found || !strings.Contains(string(readme), "```go\n"+lines+"```") {
		t.Fatalf("the README lacks:\n%s", lines)
	}
}
