package orders;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;

/** A row of the table orders. */
@TableName("orders")
public class Order {
  @TableId(type = IdType.ASSIGN_ID)
  private Long id;

  private String pod;

  Long getId() {
    return id;
  }

  void setPod(String pod) {
    this.pod = pod;
  }
}
