package dev.snowlease.spring;

import com.baomidou.mybatisplus.core.config.GlobalConfig;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import dev.snowlease.Snowlease;
import dev.snowlease.mybatisplus.MybatisPlusIds;
import java.lang.reflect.Field;
import java.util.Map;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.apache.ibatis.session.SqlSessionFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.util.ReflectionUtils;

/**
 * Puts snowlease wherever MyBatis-Plus would still use its own generator.
 *
 * <p>A generator bean reaches only the auto-configured SqlSessionFactory. One that the app builds makes a generator
 * for itself, and gives that to the static IdWorker too.
 */
final class MybatisPlusTakeover implements BeanPostProcessor, SmartInitializingSingleton {
  private static final Log LOG = LogFactory.getLog(MybatisPlusTakeover.class);
  private static final String OR_KEEP_IT = "or set " + SnowleaseMybatisPlusAutoConfiguration.ENABLED
      + "=false to keep it";

  private final ObjectProvider<Snowlease> client;
  // A post-processor is made before ordinary beans may be, so the client is fetched at its first use.
  private final IdentifierGenerator forIdWorker = entity -> ours().nextId(entity);
  private volatile MybatisPlusIds ours;

  MybatisPlusTakeover(ObjectProvider<Snowlease> client) {
    this.client = client;
    IdWorker.setIdentifierGenerator(forIdWorker);
  }

  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    // Any bean may have built a factory or called IdWorker.initSequence, and the next may draw while it starts.
    IdWorker.setIdentifierGenerator(forIdWorker);
    if (bean instanceof IdentifierGenerator) {
      IdentifierGenerator generator = (IdentifierGenerator) bean;
      if (isBuiltIn(generator)) {
        LOG.warn("The bean '" + name + "' is MyBatis-Plus's own generator, and snowlease has replaced it. "
            + "Remove the bean, " + OR_KEEP_IT + ".");
        return ours();
      }
      refuseUnlessOurs(generator, "The bean '" + name + "' is");
    } else if (bean instanceof SqlSessionFactory) {
      GlobalConfig config = GlobalConfigUtils.getGlobalConfig(((SqlSessionFactory) bean).getConfiguration());
      replaceBuiltIn(config);
      refuseUnlessOurs(config.getIdentifierGenerator(), "The SqlSessionFactory '" + name + "' has");
    }
    return bean;
  }

  /** Reaches the factories that are not beans, such as those that a routing SqlSessionTemplate keeps in a map. */
  @Override
  public void afterSingletonsInstantiated() {
    // MyBatis-Plus has no public list of them.
    Field all = ReflectionUtils.findField(GlobalConfigUtils.class, "GLOBAL_CONFIG", Map.class);
    if (all == null) {
      LOG.warn("With this version of MyBatis-Plus, snowlease cannot find a SqlSessionFactory that is not a bean. "
          + "If you have one, give its GlobalConfig the MybatisPlusIds bean.");
      return;
    }
    ReflectionUtils.makeAccessible(all);
    for (Object each : ((Map<?, ?>) ReflectionUtils.getField(all, null)).values()) {
      GlobalConfig config = (GlobalConfig) each;
      replaceBuiltIn(config);
      // It may belong to another application context in this JVM, so it is no reason to stop this one.
      if (!(config.getIdentifierGenerator() instanceof MybatisPlusIds)) {
        LOG.warn("A SqlSessionFactory that is not a bean has the generator "
            + config.getIdentifierGenerator().getClass().getName() + ", so its IDs do not come from snowlease.");
      }
    }
  }

  private void replaceBuiltIn(GlobalConfig config) {
    if (config.getIdentifierGenerator() == null || isBuiltIn(config.getIdentifierGenerator())) {
      config.setIdentifierGenerator(ours());
    }
  }

  /** A subclass is the app's own work, and may make IDs of another shape. */
  private static boolean isBuiltIn(IdentifierGenerator generator) {
    return generator.getClass() == DefaultIdentifierGenerator.class;
  }

  private static void refuseUnlessOurs(IdentifierGenerator generator, String owner) {
    if (!(generator instanceof MybatisPlusIds)) {
      throw new IllegalStateException(owner + " an IdentifierGenerator of the app's own, "
          + generator.getClass().getName() + ", so MyBatis-Plus's IDs would not come from snowlease. "
          + "Remove that generator, " + OR_KEEP_IT + ".");
    }
  }

  private MybatisPlusIds ours() {
    // Two threads may each make one, around the same client.
    if (ours == null) {
      ours = new MybatisPlusIds(client.getObject());
    }
    return ours;
  }
}
