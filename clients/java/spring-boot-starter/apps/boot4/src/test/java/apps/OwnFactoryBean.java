package apps;

import com.baomidou.mybatisplus.extension.spring.MybatisSqlSessionFactoryBean;

/** One name for a class whose package differs between versions of MyBatis-Plus. */
class OwnFactoryBean extends MybatisSqlSessionFactoryBean { }
