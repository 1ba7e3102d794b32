package apps;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import org.apache.ibatis.annotations.Mapper;

/** A MyBatis-Plus mapper whose key is of the type ASSIGN_ID. */
@Mapper
public interface Purchases extends BaseMapper<Purchases.Purchase> {
  /** Makes its table. */
  String TABLE = "CREATE TABLE purchase (id bigint PRIMARY KEY)";

  /** Inserts a row, and returns the ID that the table has for it. */
  default long add() {
    Purchase purchase = new Purchase();
    insert(purchase);
    return selectById(purchase.id).id;
  }

  /** A row. */
  class Purchase {
    @TableId(type = IdType.ASSIGN_ID)
    private Long id;
  }
}
