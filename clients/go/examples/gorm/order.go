// Package orders gives GORM's rows snowflake IDs. The library's README shows these lines.
package orders

import (
	"gorm.io/gorm"
	snowlease "snowlease.dev/snowlease/clients/go"
)

var ids snowlease.Source = snowlease.New(snowlease.DefaultTimeout)

type Order struct {
	ID   int64 `gorm:"primaryKey;autoIncrement:false"`
	Item string
}

func (o *Order) BeforeCreate(tx *gorm.DB) (err error) {
	if o.ID == 0 {
		o.ID, err = ids.NextID(tx.Statement.Context)
	}
	return err
}
