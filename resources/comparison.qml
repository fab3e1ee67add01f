<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology">
  <renderer-v2 type="categorizedSymbol" attr="status">
    <categories>
      <category symbol="0" value="new" label="New" render="true"/>
      <category symbol="1" value="matched" label="Matched" render="true"/>
      <category symbol="2" value="missing" label="Missing" render="true"/>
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
            <Option name="color" type="QString" value="200,200,200,45"/>
            <Option name="outline_color" type="QString" value="200,200,200,255"/>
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
    </symbols>
  </renderer-v2>
</qgis>
