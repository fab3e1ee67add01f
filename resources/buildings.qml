<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology">
  <renderer-v2 type="categorizedSymbol" attr="size_class">
    <categories>
      <category symbol="0" value="small" label="Small (under 50 m²)" render="true"/>
      <category symbol="1" value="medium" label="Medium (50 to 400 m²)" render="true"/>
      <category symbol="2" value="large" label="Large (400 m² and more)" render="true"/>
      <category symbol="3" value="" label="Other" render="true"/>
    </categories>
    <symbols>
      <symbol name="0" type="fill" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option name="color" type="QString" value="0,229,255,45"/>
            <Option name="outline_color" type="QString" value="0,229,255,255"/>
            <Option name="outline_width" type="QString" value="0.4"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="1" type="fill" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option name="color" type="QString" value="255,235,59,45"/>
            <Option name="outline_color" type="QString" value="255,235,59,255"/>
            <Option name="outline_width" type="QString" value="0.4"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="2" type="fill" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option name="color" type="QString" value="255,64,200,45"/>
            <Option name="outline_color" type="QString" value="255,64,200,255"/>
            <Option name="outline_width" type="QString" value="0.4"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="3" type="fill" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option name="color" type="QString" value="255,255,255,45"/>
            <Option name="outline_color" type="QString" value="255,255,255,255"/>
            <Option name="outline_width" type="QString" value="0.4"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
</qgis>
