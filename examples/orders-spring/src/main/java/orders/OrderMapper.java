package orders;

import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import org.apache.ibatis.annotations.Mapper;

/** MyBatis-Plus writes the SQL. */
@Mapper
public interface OrderMapper extends BaseMapper<Order> { }
